# shellcheck shell=bash
# Sourced by lab.sh: builds a host with no containerd and no Kubernetes, and apt repositories for it.
# The tests serve $LAB_DIR/repository at the lab's gateway.

# package DIR NAME VERSION DEPENDS [SOURCE TARGET]...
package() {
	local dir=$1 name=$2 root=$LAB_DIR/stage
	rm -rf "$root" && mkdir -p "$root/DEBIAN" "$dir/amd64"
	printf 'Package: %s\nVersion: %s-1.1\nArchitecture: amd64\nMaintainer: lab\nDepends: %s\nDescription: %s\n' "$name" "$3" "$4" "$name" >"$root/DEBIAN/control"
	shift 4
	while (($#)); do
		mkdir -p "$root${2%/*}" && cp -r "$1" "$root$2"
		shift 2
	done
	dpkg-deb -Znone --build "$root" "$dir/amd64" >/dev/null
}

# index DIR makes a flat repository, as upstream's are.
index() {
	(
		cd "$1"
		find . -name '*.deb' -printf '%P\n' | while read -r deb; do
			dpkg-deb --field "$deb"
			printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb" | cut -c-64)"
		done >Packages
		printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum Packages | cut -c-64)" "$(stat -c %s Packages)" >Release
		gpg --batch --yes --clearsign --output InRelease Release
		gpg --armor --export >Release.key
	)
}

build_repository() {
	local version dir bin
	export GNUPGHOME=$LAB_DIR/gnupg
	[[ -d $GNUPGHOME ]] || { mkdir -m 700 "$GNUPGHOME" && gpg --batch --quiet --passphrase '' --quick-generate-key lab ed25519 sign never; }
	for version in "$OLD_VERSION" "$KUBE_VERSION"; do
		log "packages of $version"
		dir=$LAB_DIR/repository/v${version%.*}/deb bin=$LAB_DIR/kube-$version/bin
		package "$dir" kubernetes-cni 1.1.1 libc6 "$LAB_DIR/rootfs/usr/lib/cni" /opt/cni/bin
		package "$dir" kubelet "$version" 'iptables, kubernetes-cni' "$bin/kubelet" /usr/bin/kubelet \
			"$HERE/node/etc/systemd/system/kubelet.service" /usr/lib/systemd/system/kubelet.service
		package "$dir" kubeadm "$version" libc6 "$bin/kubeadm" /usr/bin/kubeadm
		package "$dir" kubectl "$version" libc6 "$bin/kubectl" /usr/bin/kubectl
		index "$dir"
	done
	index "$LAB_DIR/repository/debian"
	gpgconf --kill gpg-agent
}

build_bare() {
	local root=$LAB_DIR/stage
	log "bare image"
	rm -rf "$root" && mkdir "$root"
	tar -C "$LAB_DIR/rootfs" -c --exclude={./opt/lab,./opt/cni,./kind,./etc/kubernetes,./etc/crictl.yaml,'./usr/bin/kube*',./usr/bin/crictl,kubelet.service,lab-images.service} . | tar -C "$root" -x
	chroot "$root" dpkg --purge containerd runc containernetworking-plugins haproxy >"$LAB_DIR/configure.log" 2>&1
	echo "deb [signed-by=/etc/apt/lab.asc] http://$SUBNET.1:8080/debian/ /" >"$root/etc/apt/sources.list"
	cp "$LAB_DIR/repository/debian/Release.key" "$root/etc/apt/lab.asc"
	rm -f "$root"/etc/apt/apt.conf.d/*proxy*
	# Debian's own file, which does not suit Kubernetes, and the one setting that the lab needs.
	mkdir -p "$root/etc/containerd"
	dpkg-deb --fsys-tarfile "$LAB_DIR"/repository/debian/containerd_*.deb | tar -xO ./etc/containerd/config.toml |
		sed '/^ *\[plugins."io.containerd.grpc.v1.cri"\]/a\    restrict_oom_score_adj = true' >"$root/etc/containerd/config.toml"
	import_host "$root" "$BARE_IMAGE"
	rm -rf "$root"
}

cmd_build_bare() {
	cmd_build
	[[ $(cat "$LAB_DIR/built-bare" 2>/dev/null) != "$(recipe bare.sh)" ]] || return 0
	fetch_kubernetes "$OLD_VERSION"
	build_images "$OLD_VERSION"
	build_repository
	build_bare
	recipe bare.sh >"$LAB_DIR/built-bare"
	log "built $BARE_IMAGE"
}
