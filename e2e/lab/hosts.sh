# shellcheck shell=bash
# Sourced by lab.sh: makes the images that hosts start from.

# Units that would change, or compete for, state that the host owns.
MASKED_UNITS=(
	systemd-sysctl.service systemd-modules-load.service modprobe@.service kmod-static-nodes.service
	systemd-udevd.service systemd-udevd-{control,kernel}.socket systemd-udev-trigger.service
	systemd-binfmt.service proc-sys-fs-binfmt_misc.{mount,automount}
	getty.target getty@.service getty-static.service console-getty.service
	systemd-timesyncd.service systemd-random-seed.service systemd-pstore.service
	systemd-remount-fs.service systemd-journald-audit.socket dev-hugepages.mount
	sys-kernel-{debug,tracing,config}.mount sys-fs-fuse-connections.mount
	fstrim.timer e2scrub_all.timer e2scrub_reap.service apt-daily{,-upgrade}.timer
)

# build_node makes the image that has containerd and Kubernetes, for SSH hosts and for kind.
build_node() {
	local root=$LAB_DIR/rootfs
	cp -r "$HERE/node/." "$root"
	install -t "$root/usr/bin" "$KUBE_BIN"/kube{adm,let,ctl} "$LAB_DIR/bin/crictl"
	install -D -m 644 "$LAB_DIR/images-$KUBE_VERSION.tar" "$root/opt/lab/images.tar"
	install -D -m 644 "$LAB_DIR/tls/ca.crt" "$root/usr/local/share/ca-certificates/lab.crt"
	printf 'v%s' "$KUBE_VERSION" >"$root/kind/version"
	sed -i "s|@PAUSE@|$(pause_image)|" "$root/etc/containerd/config.toml"
	apt_source debian >"$root/etc/apt/sources.list"
	cp "$LAB_SITE/debian/Release.key" "$root/etc/apt/lab.asc"
	rm -f "$root"/etc/apt/apt.conf.d/*proxy*
	chroot "$root" sh -e >"$LAB_DIR/configure.log" 2>&1 <<-EOF || die "see $LAB_DIR/configure.log"
		id $SSH_USER || useradd -m -s /bin/bash -p '*' $SSH_USER
		echo '$SSH_USER ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/lab
		chmod 755 /usr/local/sbin/lab-boot /usr/local/sbin/runc
		update-ca-certificates --fresh
		mkdir -p /etc/kubernetes/manifests /etc/cni/net.d /opt/cni
		ln -sfn /usr/lib/cni /opt/cni/bin
		: >/etc/machine-id
		rm -f /var/lib/dbus/machine-id /etc/hostname /etc/resolv.conf
		systemctl --root=/ set-default multi-user.target
		systemctl --root=/ disable haproxy
		systemctl --root=/ enable kubelet lab-images
		systemctl --root=/ mask ${MASKED_UNITS[*]}
	EOF
	import_host "$root" "$NODE_IMAGE"
}

# build_bare makes the image that has neither containerd nor Kubernetes.
build_bare() {
	local root=$LAB_DIR/stage
	rm -rf "$root" && mkdir "$root"
	tar -C "$LAB_DIR/rootfs" -c --exclude={./opt/lab,./opt/cni,./kind,./etc/kubernetes,./etc/crictl.yaml} \
		--exclude={'./usr/bin/kube*',./usr/bin/crictl,kubelet.service,lab-images.service} . | tar -C "$root" -x
	chroot "$root" dpkg --purge containerd runc containernetworking-plugins haproxy >"$LAB_DIR/configure.log" 2>&1
	import_host "$root" "$BARE_IMAGE"
	rm -rf "$root"
}

# import_host DIR IMAGE
import_host() {
	tar -C "$1" -c . | podman import -q -c 'ENV container=podman' -c 'STOPSIGNAL 37' \
		-c 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin' \
		-c 'ENTRYPOINT ["/usr/local/sbin/lab-boot"]' - "$2" >/dev/null
	podman image prune -f >/dev/null
}

# build_seed lets one host import the images, and keeps its store for the others.
build_seed() {
	cmd_rm
	create_host 1 "$NODE_IMAGE"
	podman start node1 >/dev/null
	retry 300 test -e "$LAB_DIR/hosts/node1/lab-images-loaded"
	podman exec node1 systemctl stop containerd
	rm -rf "$LAB_DIR/seed"
	mv "$LAB_DIR/hosts/node1" "$LAB_DIR/seed"
	cmd_rm
}

build_hosts() {
	build_node
	build_bare
	build_seed
}
