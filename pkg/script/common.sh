# What every script may use. Values arrive as variables, so that users' text is never code.
kube=/etc/kubernetes
own=/var/lib/kubectl-machines
config_file=/run/kubectl-machines/kubeadm.yaml
own_etc=/etc/kubectl-machines
kubelet_settings=90-kubectl-machines.conf

# has looks for a program. A function of the same name does not count.
has() (unset -f "$1" && command -v "$1" >/dev/null)

# kubeadm would copy a proxy's variables into the control plane's pods, with the password.
kubeadm() (unset _none $(env | grep -io '^[a-z_]*_proxy=' | tr -d =) && exec kubeadm "$@")

# use_proxy sends this script's downloads through the cluster's proxy, if it has one.
use_proxy() {
	[ -e $own_etc/proxy.env ] || return 0
	set -a
	. $own_etc/proxy.env
	set +a
}

fail() { echo "$*" >&2; exit 1; }
say() { printf '%s=%s\n' "$1" "$2"; }

# say_file KEY PATH
say_file() {
	[ -e "$2" ] || return 0
	content=$(base64 -w0 "$2")
	say "$1" "$content"
}

# put MODE PATH TEXT. printf is built in, so the text is in no process's arguments.
# The temporary name starts with a dot, since the kubelet runs every other file in its directory of manifests.
put() {
	mkdir -p "${2%/*}"
	unfinished=${2%/*}/.${2##*/}.new
	(umask 077 && printf '%s' "$3" >"$unfinished")
	chmod "$1" "$unfinished"
	sync "$unfinished"
	mv -f "$unfinished" "$2"
}

# rewrite PATH TEXT is put for a file that exists. It keeps the mode, since the file may hold a password.
rewrite() { put "$(stat -Lc %a "$1")" "$(readlink -f "$1")" "$2"; }

# keep_copy PATH saves a file before our first change to it.
keep_copy() { [ ! -e "$1" ] || [ -e "$1.before-kubectl-machines" ] || cp -p "$1" "$1.before-kubectl-machines"; }

# keep_old PATH saves a file under a name with the time. The file itself stays, so that a kill never leaves the host without it.
keep_old() {
	[ -e "$1" ] || return 0
	kept=$1.$(date +%Y%m%dT%H%M%S).old
	cp -p --backup=numbered "$1" "$kept" && sync "$kept"
}

# kubelet_dir prints the directory of the kubelet's drop-in files, if it has one.
kubelet_dir() {
	cat /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet /etc/sysconfig/kubelet 2>/dev/null | sed -n 's/^[^#]*--config-dir[= ]\([^ "]*\).*/\1/p' | tail -n 1
}

mark() { put 644 $own/host.json "$1"; }

# unschedule takes scheduled backups off the host, with their keys. Their script goes last, since it is how a rerun finds them.
unschedule() {
	[ -e $own/schedule ] || return 0
	for unit in kubectl-machines-backup.timer kubectl-machines-backup.service; do
		[ ! -e /etc/systemd/system/$unit ] || systemctl disable --quiet --now $unit
		systemctl reset-failed $unit 2>/dev/null || :
		rm -f /etc/systemd/system/$unit
	done
	systemctl daemon-reload
	rm -rf $own/schedule/s3-keys $own/backup.tmp $own/schedule.new $own/schedule
}

use_config() {
	trap 'rm -f $config_file' EXIT
	put 600 $config_file "$1"
}
