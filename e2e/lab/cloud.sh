# shellcheck shell=bash
# Sourced by lab.sh: the servers and load balancers behind the fake Hetzner API.

SERVER_IMAGE=localhost/$LAB_NAME/server:latest

# build_server makes the image of a preloaded host that also has cloud-init.
build_server() {
	local root=$LAB_DIR/stage
	rm -rf "$root" && cp -a "$LAB_DIR/rootfs" "$root"
	cp -r "$HERE/server/." "$root"
	use_suite bookworm
	mkdir -p "$root/debs/partial"
	lab_apt -o Dir::State::status="$root/var/lib/dpkg/status" -o Dir::Cache::archives="$root/debs" \
		install --yes --download-only --no-install-recommends cloud-init
	chroot "$root" sh -e >"$LAB_DIR/configure.log" 2>&1 <<-EOF || die "see $LAB_DIR/configure.log"
		DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /debs/*.deb </dev/null
		systemctl --root=/ enable lab-firewall
	EOF
	rm -rf "$root/debs" "$LAB_DIR/apt"
	import_host "$root" "$SERVER_IMAGE"
	rm -rf "$root"
}

# cmd_cloud removes all hosts, and starts what servers need.
cmd_cloud() {
	need_image
	cmd_rm
	create_networks
	gateway_up
}

# cmd_server NAME PUBLIC PRIVATE DIR boots a server. DIR has cloud-init's seed and firewall.nft.
cmd_server() {
	seed_host "$1"
	LAB_POD_NETWORK=off create_container "$1" "$2" "$3" --volume "$4:/var/lib/cloud/seed/nocloud:ro" "$SERVER_IMAGE"
	podman start "$1" >/dev/null
}

# cmd_balancer NAME PUBLIC PRIVATE DIR starts HAProxy with DIR/haproxy.cfg, or has it read that again.
cmd_balancer() {
	if podman container exists "$1"; then
		podman kill --signal USR2 "$1" >/dev/null
		return
	fi
	podman run --detach --name "$1" --network "lab:ip=$2" --network "backend:ip=$3" --volume "$4:/etc/haproxy:ro" \
		--entrypoint haproxy "$NODE_IMAGE" -W -db -f /etc/haproxy/haproxy.cfg >/dev/null
}
