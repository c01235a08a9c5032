# shellcheck shell=bash
# Sourced by lab.sh: makes container images under their real names, and pushes them to the lab's registry.

# The names in the add-ons' pinned manifests.
ADDON_IMAGES=(
	ghcr.io/flannel-io/flannel:v0.28.9
	ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3
	docker.io/hetznercloud/hcloud-cloud-controller-manager:v1.35.0
)
# What containerd 1.6, 1.7 and 2 run as the sandbox, unless their config says otherwise.
PAUSE_TAGS=(3.6 3.8 3.10 3.10.1 3.10.2)
# A restore falls back to this image when the cluster's own etcd 3.5 has no etcdutl.
RESTORE_IMAGE=registry.k8s.io/etcd:3.5.24-0

# has_etcdutl TAG: upstream's image of etcd has had the program since 3.5.24 and 3.6.5.
has_etcdutl() {
	local first=3.6.5-0
	[[ $1 != 3.5.* ]] || first=3.5.24-0
	dpkg --compare-versions "$1" ge "$first"
}

# add_busybox DIR
add_busybox() {
	local applet
	install -D "$LAB_DIR/rootfs/bin/busybox" "$1/bin/busybox"
	for applet in $("$1/bin/busybox" --list); do
		[[ -e $1/bin/$applet ]] || ln -s busybox "$1/bin/$applet"
	done
}

# add_files DIR FILE...: copies programs or libraries from the node's root filesystem.
add_files() {
	local file
	for file in "${@:2}"; do
		mkdir -p "$1${file%/*}"
		chroot "$LAB_DIR/rootfs" cat "$file" >"$1$file"
		chmod 755 "$1$file"
	done
}

# add_iptables DIR: Debian's iptables-nft and nft, with the libraries they load.
add_iptables() {
	local root=$LAB_DIR/rootfs libs name
	mapfile -t libs < <(chroot "$root" sh -c 'ldd /usr/sbin/xtables-nft-multi /usr/sbin/nft /usr/lib/*/xtables/*.so' |
		grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u)
	add_files "$1" /usr/sbin/{xtables-nft-multi,nft} "${libs[@]}"
	(cd "$root" && cp -a --parents usr/lib/*/xtables etc/protocols "$1")
	for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$1/usr/sbin/$name"; done
}

# assemble REF: makes the one-layer image that is known as REF.
assemble() {
	local ref=$1 name dir entry=()
	name=${ref##*/} name=${name%%:*} dir=$LAB_DIR/stage
	rm -rf "$dir"
	mkdir -p "$dir/usr/local/bin" && install -d -m 1777 "$dir/tmp"
	case $name in
	kube-proxy)
		add_busybox "$dir" && add_iptables "$dir"
		install -D "$KUBE_BIN/kube-proxy" "$dir/usr/libexec/kube-proxy"
		install "$HERE/kube-proxy.sh" "$dir/usr/local/bin/kube-proxy"
		;;
	kube-*) # conda-forge's builds need no library, but they do need the loader
		add_files "$dir" /lib64/ld-linux-x86-64.so.2
		install "$KUBE_BIN/$name" "$dir/usr/local/bin/"
		;;
	etcd) # Go names the program after its package, go.etcd.io/etcd/server.
		install "$LAB_DIR/bin/server" "$dir/usr/local/bin/etcd"
		if has_etcdutl "${ref##*:}"; then install "$LAB_DIR/bin/etcdutl" "$dir/usr/local/bin/"; fi
		;;
	coredns) install "$LAB_DIR/bin/coredns" "$dir/" && entry=(-c 'ENTRYPOINT ["/coredns"]') ;;
	pause) # kubeadm upgrade runs it with -v, and expects it to end
		add_busybox "$dir" && add_files "$dir" /usr/bin/catatonit && entry=(-c 'ENTRYPOINT ["/pause"]')
		printf '#!/bin/sh\n[ "$1" = -v ] || exec /usr/bin/catatonit -P\n' >"$dir/pause" && chmod 755 "$dir/pause"
		;;
	busybox) add_busybox "$dir" && entry=(-c 'CMD ["/bin/sh"]') ;;
	flannel)
		add_busybox "$dir" && add_iptables "$dir"
		install -D "$LAB_DIR/bin/flanneld" "$dir/opt/bin/flanneld"
		install "$LAB_DIR/bin/install_conf" "$dir/opt/bin/install-conf"
		;;
	flannel-cni-plugin) add_busybox "$dir" && install "$LAB_DIR/bin/flannel-cni" "$dir/flannel" ;;
	hcloud-*) install "$LAB_DIR/bin/hcloud-ccm" "$dir/" && entry=(-c 'ENTRYPOINT ["/hcloud-ccm"]') ;;
	*) die "no recipe for image $ref" ;;
	esac
	tar -C "$dir" -c . | podman import -q "${entry[@]}" -c "ENV PATH=/usr/local/bin:/usr/sbin:/bin" - "$ref" >/dev/null
	rm -rf "$dir"
}

# push REF [TAG]. One registry answers for all names, so the path leaves out the registry's name.
push() {
	local path=${1#*/}
	podman push -q --tls-verify=false "$1" "$REGISTRY/${path%:*}:${2:-${path#*:}}"
}

# kubeadm_images VERSION lists the images that kubeadm pulls.
kubeadm_images() {
	cmd_exec "$LAB_DIR/kube-$1/bin/kubeadm" config images list --kubernetes-version "v$1" 2>/dev/null
}

# build_kubernetes_images VERSION also makes an archive of them and the tests' image, for hosts that import.
build_kubernetes_images() {
	local refs ref KUBE_BIN=$LAB_DIR/kube-$1/bin archive=$LAB_DIR/images-$1.tar
	mapfile -t refs < <(kubeadm_images "$1")
	refs+=("$TEST_IMAGE")
	for ref in "${refs[@]}"; do
		assemble "$ref"
		push "$ref"
	done
	rm -f "$archive"
	podman save -q --multi-image-archive -o "$archive" "${refs[@]}"
}

build_images() {
	local tag
	registry_up
	build_kubernetes_images "$OLD_VERSION"
	build_kubernetes_images "$KUBE_VERSION"
	for tag in "${PAUSE_TAGS[@]}"; do push "$(pause_image)" "$tag"; done
	assemble "$RESTORE_IMAGE"
	push "$RESTORE_IMAGE"
}

build_addon_images() {
	local ref
	registry_up
	for ref in "${ADDON_IMAGES[@]}"; do
		assemble "$ref"
		push "$ref"
	done
}

pause_image() { kubeadm_images "$KUBE_VERSION" | grep /pause:; }
