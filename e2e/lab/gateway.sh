# shellcheck shell=bash
# Sourced by lab.sh: runs the registry and the apt repositories, which hosts reach at the lab's gateway.

# Hosts resolve these names to the gateway. packages.lab stands for Debian's archive, and for a mirror.
SITES=(registry.k8s.io ghcr.io registry-1.docker.io pkgs.k8s.io packages.lab)
REGISTRY=127.0.0.1:5000

# build_certificates makes the CA that hosts trust, and the gateway's certificate.
build_certificates() {
	local dir=$LAB_DIR/tls names new=(req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650)
	names=$(printf ',DNS:%s' "${SITES[@]}")
	mkdir -p "$dir"
	openssl "${new[@]}" -subj '/CN=lab CA' -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
	openssl "${new[@]}" -subj /CN=gateway -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -keyout - \
		-addext basicConstraints=CA:FALSE -addext "subjectAltName=${names#,}" >"$dir/gateway.pem" 2>/dev/null
}

# service_pid NAME prints the id of that service's process, if it runs.
service_pid() {
	local pid
	pid=$(cat "$LAB_DIR/$1.pid" 2>/dev/null) && grep -qsaF "$LAB_DIR/bin/$1" "/proc/$pid/cmdline" && echo "$pid"
}

# start_service NAME PORT ARG... runs a program in the lab's namespaces, and waits until it listens.
start_service() {
	service_pid "$1" >/dev/null && return
	# shellcheck disable=SC2016
	cmd_exec setsid -f sh -c 'echo $$ >"$0"; exec "$@"' "$LAB_DIR/$1.pid" "$LAB_DIR/bin/$1" "${@:3}" \
		>"$LAB_DIR/$1.log" 2>&1 </dev/null
	retry 30 cmd_exec bash -c ": </dev/tcp/127.0.0.1/$2"
}

registry_up() {
	cat >"$LAB_DIR/registry.yaml" <<-EOF
		version: 0.1
		log: {level: error}
		http: {addr: "$REGISTRY"}
		storage: {filesystem: {rootdirectory: "$LAB_DIR/registry"}}
	EOF
	start_service docker-registry "${REGISTRY#*:}" serve "$LAB_DIR/registry.yaml"
}

gateway_up() {
	registry_up
	start_service gateway 443 -sites "$LAB_DIR/sites" -registry "$REGISTRY" -certificate "$LAB_DIR/tls/gateway.pem"
}

gateway_down() {
	local name pid
	for name in gateway docker-registry; do
		pid=$(service_pid "$name") || continue
		kill "$pid"
		rm "$LAB_DIR/$name.pid"
	done
}
