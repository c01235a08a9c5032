# Sets the proxy and the registries. Only root can read a file that has a password.
proxy_file=$own_etc/proxy.env
egress_file=$own_etc/egress.json
proxy_unit=/etc/systemd/system/containerd.service.d/kubectl-machines-proxy.conf
login_block='/^# BEGIN kubectl-machines/,/^# END kubectl-machines/'

# put_or_remove MODE PATH TEXT
put_or_remove() { if [ "$3" ]; then put "$@"; else rm -f "$2"; fi; }

set_proxy() { put_or_remove 600 $proxy_file "$proxy_env"; }

# The note of what is set comes last, so that a rerun finds what is not.
note_egress() { put_or_remove 600 $egress_file "$egress"; }

# Anyone can ask systemd for a unit's Environment, but not for what its EnvironmentFile has.
set_egress() {
	set_proxy
	put_or_remove 644 $proxy_unit "${proxy_env:+[Service]
EnvironmentFile=-$proxy_file
}"
	systemctl daemon-reload
	edit_containerd fit_registries
	restart_containerd
	note_egress
}

# find_hosts_dir sets $hosts_dir to the one directory that containerd's config names, or else to the usual one.
# From 2.1 a list of several is taken for one path, so that no mirror is found.
find_hosts_dir() {
	read_containerd || fail "containerd cannot read $containerd_file"
	images_table=$old_cri
	[ "$cri" = "$old_cri" ] || images_table='plugins io.containerd.cri.v1.images'
	named_dir=$(lookup "$settings" "$images_table registry config_path")
	case $named_dir in '' | *:*) hosts_dir=/etc/containerd/certs.d ;; *) hosts_dir=$named_dir ;; esac
}

fit_registries() {
	[ -e $containerd_file ] || put 644 $containerd_file ''
	without_logins=$(sed "${login_block}d" $containerd_file)
	rewrite $containerd_file "$without_logins
"
	choose_tables
	find_hosts_dir
	images_table=$table
	[ "$table" != "$new_cri" ] || images_table='plugins io.containerd.cri.v1.images'
	for name in $former_registries; do forget_registry "$hosts_dir/$name"; done
	[ ! "$registries" ] || write_registries
	[ "$new_repository" = "$former_repository" ] || use_pause_from "$new_repository"
	[ ! "$logins" ] || write_logins
	read_containerd || fail "containerd refuses its config with these registries"
}

# forget_registry DIR puts back the file that was there before ours.
forget_registry() {
	rm -f "$1/hosts.toml" "$1/kubectl-machines-ca.pem"
	[ ! -e "$1/hosts.toml.before-kubectl-machines" ] || mv "$1/hosts.toml.before-kubectl-machines" "$1/hosts.toml"
	rmdir "$1" 2>/dev/null || :
}

write_registries() {
	! toml_list <$containerd_file | grep -q ' registry mirrors ' ||
		fail "$containerd_file has registry.mirrors, which containerd does not take beside hosts.toml files: move them into the cluster file"
	[ "$named_dir" = "$hosts_dir" ] || set_containerd "$images_table registry config_path" "\"$hosts_dir\""
	while read -r name hosts ca; do
		file=$hosts_dir/$name/hosts.toml
		grep -qs '^# Written by kubectl machines' "$file" || keep_copy "$file"
		[ ! "$ca" ] || put 644 "$hosts_dir/$name/kubectl-machines-ca.pem" "$(echo "$ca" | base64 -d)"
		put 644 "$file" "$(echo "$hosts" | base64 -d)"
	done <<EOF
$registries
EOF
}

# containerd pulls the pause image by a name in its own config.
use_pause_from() {
	pause=$(kubeadm config images list --kubernetes-version "$version" --image-repository "$1" 2>/dev/null | grep /pause:)
	set_containerd "$pause_key" "\"$pause\""
}

# A hosts.toml cannot have a login. Unlike the kubelet's own file, this also serves the pause image and kubeadm's pulls.
write_logins() {
	tables=$(printf %s "$logins" | sed "s/^\[/[plugins.\"${images_table#plugins }\"./")
	chmod 600 "$(readlink -f $containerd_file)"
	rewrite $containerd_file "$(cat $containerd_file; printf '%s\n' '# BEGIN kubectl-machines' "$tables" '# END kubectl-machines')
"
}
