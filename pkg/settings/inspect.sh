# Asks what a change of settings has to know of a control plane. Nothing here changes it.

render() {
	dir=$(mktemp -d)
	trap 'rm -rf "$dir"' EXIT
	printf %s "$config" >"$dir/config"
	export KUBEADM_INIT_DRYRUN_DIR="$dir"
	kubeadm init phase control-plane all --dry-run --config "$dir/config" >/dev/null
	[ ! -e $kube/manifests/etcd.yaml ] || kubeadm init phase etcd local --dry-run --config "$dir/config" >/dev/null
	for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
		[ -e $kube/manifests/$component.yaml ] || continue
		rendered=$(find "$dir" -name $component.yaml)
		say_file $component "${rendered:?kubeadm has rendered no $component}"
	done
}

# The API server uses no proxy, so neither does this.
ask_issuer() {
	said=$(printf %s "$ca" | curl -sSfg -m 5 --noproxy '*' --proto =https ${ca:+--cacert /dev/stdin} -o /dev/null --url "$url" 2>&1) ||
		say fault "$(printf '%s\n' "$said" | head -n 1)"
}
