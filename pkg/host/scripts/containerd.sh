# Makes containerd's config fit for Kubernetes, and changes nothing else in it.
containerd_file=/etc/containerd/config.toml
# This file exists from an edit until the restart that puts it in force.
containerd_edited=/run/kubectl-machines/containerd-edited
old_cri='plugins io.containerd.grpc.v1.cri'
new_cri='plugins io.containerd.cri.v1.runtime'
verifier_dir='plugins io.containerd.image-verifier.v1.bindir bin_dir'

containerd_version() { containerd --version | awk '{ sub(/^v/, "", $3); print $3 }'; }

# lookup LIST PATH prints the values at a path, in the output of toml_list.
lookup() { printf '%s\n' "$1" | path=$2= awk 'index($0, ENVIRON["path"]) == 1 { print substr($0, length(ENVIRON["path"]) + 1) }'; }

# read_containerd sets $settings to what containerd makes of its file and of the imports, and $cri to the CRI's table there.
read_containerd() {
	verb=dump
	# The dump of 2.0 may ignore what an older file says of the plugins, and that of 1.x needs a file.
	case $(containerd_version) in 2.0.*) verb=migrate ;; esac
	[ -e $containerd_file ] || verb=default
	dump=$(containerd config $verb) || return 1
	settings=$(printf '%s\n' "$dump" | toml_list) || return 1
	cri=$old_cri
	[ "$(lookup "$settings" version)" -lt 3 ] || cri=$new_cri
	runtime="containerd runtimes $(lookup "$settings" "$cri containerd default_runtime_name")"
}

cri_plugins='^(cri|io.containerd.grpc.v1.cri|io.containerd.cri.v1.(runtime|images))$'
cri_is_enabled() { ! lookup "$settings" disabled_plugins | grep -Eq "$cri_plugins"; }

uses_systemd_cgroups() { [ "$(lookup "$settings" "$cri $runtime options SystemdCgroup")" = true ]; }

# CNI add-ons put their programs into /opt/cni/bin, where Debian's containerd does not look.
finds_cni_programs() {
	for dir in $(lookup "$settings" "$cri cni bin_dir") $(lookup "$settings" "$cri cni bin_dirs"); do
		[ "$(readlink -m "$dir")" != "$(readlink -m /opt/cni/bin)" ] || return 0
	done
	return 1
}

containerd_fits() { read_containerd && cri_is_enabled && uses_systemd_cgroups && finds_cni_programs; }

containerd_is_ready() {
	containerd_fits 2>/dev/null && systemctl is-active --quiet containerd && systemctl is-enabled --quiet containerd
}

fix_containerd() {
	containerd_fits 2>/dev/null || edit_containerd fit_containerd
	systemctl enable --quiet containerd
	restart_containerd
}

# edit_containerd FUNCTION runs the edits, and takes them all back if one fails.
edit_containerd() {
	keep_copy $containerd_file
	rm -f $containerd_file.undo
	[ ! -e $containerd_file ] || cp -p $containerd_file $containerd_file.undo
	put 600 $containerd_edited ''
	set +e
	(set -e; "$1")
	status=$?
	set -e
	if [ $status = 0 ]; then
		rm -f $containerd_file.undo
		return
	fi
	if [ -e $containerd_file.undo ]; then cat $containerd_file.undo >$containerd_file; else rm -f $containerd_file; fi
	rm -f $containerd_file.undo $containerd_edited
	fail "$containerd_file stays as it was"
}

set_containerd() { toml_set $containerd_file "$@"; }

# toml_array prints the lines of stdin as an array.
toml_array() { awk 'NF { items = items (items == "" ? "" : ", ") "\"" $0 "\"" } END { print "[" items "]" }'; }

fit_containerd() {
	[ -e $containerd_file ] || put 644 $containerd_file ''
	written=$(toml_list <$containerd_file) || fail "$containerd_file is not valid TOML"
	if lookup "$written" disabled_plugins | grep -Eq "$cri_plugins"; then
		set_containerd disabled_plugins "$(lookup "$written" disabled_plugins | grep -Ev "$cri_plugins" | toml_array)"
	fi
	choose_tables
	read_containerd
	if ! uses_systemd_cgroups; then
		# A runtime's table in the file replaces the default one whole.
		set_containerd "$table $runtime runtime_type" "\"$(lookup "$settings" "$cri $runtime runtime_type")\""
		set_containerd "$table $runtime options SystemdCgroup" true
	fi
	finds_cni_programs || add_cni_dir
	use_kubeadms_pause
	containerd_fits || fail "containerd ignores the new settings: a file that $containerd_file imports overrides them, or it has version 1 and containerd is 2.x.
See what is in force with 'containerd config dump'. Enable the CRI, and set SystemdCgroup = true and the CNI's directory /opt/cni/bin"
}

# choose_tables sets $table and $pause_key to the names that the file's version has for them.
# A file with no version has version 1, and gets a later one unless it uses the short plugin names of version 1.
choose_tables() {
	written=$(toml_list <$containerd_file)
	format=$(lookup "$written" version)
	if [ ! "$format" ] && ! printf '%s\n' "$written" | grep -Eq '^(plugins [^. ]+ |(disabled|required)_plugins=[^.]+$)'; then
		format=$(lookup "$(containerd config default | toml_list)" version)
		! printf '%s\n' "$written" | grep -q "^$old_cri " || format=2
		set_containerd version "$format"
	fi
	case ${format:-1} in
	1) table='plugins cri' pause_key='plugins cri sandbox_image' ;;
	2) table=$old_cri pause_key="$old_cri sandbox_image" ;;
	*) table=$new_cri pause_key='plugins io.containerd.cri.v1.images pinned_images sandbox' ;;
	esac
}

# containerd 2.1 has bin_dirs too, and refuses a config with both.
add_cni_dir() {
	dirs=$(lookup "$settings" "$cri cni bin_dirs")
	if [ "$dirs" ] && [ ! "$(lookup "$written" "$table cni bin_dir")" ]; then
		set_containerd "$table cni bin_dirs" "$(printf '/opt/cni/bin\n%s\n' "$dirs" | toml_array)"
	else
		set_containerd "$table cni bin_dir" '"/opt/cni/bin"'
	fi
}

# An air gap has only the pause image that kubeadm lists. One from another registry is the user's choice.
use_kubeadms_pause() {
	printf '%s\n' "$settings" | grep -Eq ' sandbox(_image)?=(registry\.k8s|k8s\.gcr)\.io/pause:' || return 0
	pause=$(kubeadm config images list --kubernetes-version "$version" ${image_repository:+--image-repository "$image_repository"} 2>/dev/null | grep /pause:)
	set_containerd "$pause_key" "\"$pause\""
}

# Pods go on running through a restart. containerd starts even if its CRI does not.
restart_containerd() {
	systemctl restart containerd
	ctr plugins list | grep -Eq '^io.containerd.grpc.v1 +cri .* ok *$' ||
		fail "containerd runs without its CRI: $(journalctl -u containerd -n 200 -o cat | grep 'failed to load plugin' | tail -n 3)"
	rm -f $containerd_edited
}

# The first release pointed the image verifier at the CNI's programs, and then no image can be pulled.
# Most hosts can tell by their file, which spares them a dump.
verifier_is_intact() {
	[ ! -e $containerd_edited ] || return 1
	grep -qs image-verifier $containerd_file || return 0
	[ "$(lookup "$(toml_list <$containerd_file)" "$verifier_dir")" != /opt/cni/bin ]
}

fix_verifier() {
	rm -f $containerd_edited
	verifier_is_intact || edit_containerd restore_verifier
	restart_containerd
}

restore_verifier() {
	dir=$(lookup "$(cat $containerd_file.before-kubectl-machines 2>/dev/null | toml_list)" "$verifier_dir")
	case $dir in '' | /opt/cni/bin) dir=/opt/containerd/image-verifier/bin ;; esac
	set_containerd "$verifier_dir" "\"$dir\""
	read_containerd
}

# check_containerd VERSION fails unless Kubernetes can run on that version.
check_containerd() {
	[ "$(printf '%s\n' "$oldest_containerd" "$1" | sort -V | head -n 1)" = "$oldest_containerd" ] ||
		fail "Kubernetes $version needs containerd $oldest_containerd or later, and this host gets only $1: install a later one, such as Docker's containerd.io"
}
