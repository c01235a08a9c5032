# Joins a new server at its first boot.
join_at_boot() {
	name=$(server_name | tr A-Z a-z)
	case $name in *[!a-z0-9.-]*) fail "the hostname '$name' cannot be a Node's name" ;; esac
	address=
	tries=120
	# A private interface can appear late.
	while [ "$network" ] && [ ! "$address" ]; do
		address=$(ip -o address show to "$network" | awk '{ sub(/\/.*/, "", $4); print $4; exit }')
		[ "$address" ] || { [ $((tries -= 1)) -gt 0 ] && sleep 1; } || fail "this host has no address in $network"
	done
	config=$(printf %s "$config" | sed "s/@NAME@/$name/; s/@ADDRESS@/$address/")
	mark "$begun"
	join_cluster
}

# The cloud controller finds a server by its whole name, and cloud-init cuts the hostname at the first dot.
server_name() {
	whole=
	[ ! "$external_cloud" ] || ! has cloud-init || whole=$(cloud-init query ds.meta_data.local_hostname 2>/dev/null) || :
	case $whole in "$(uname -n)".*) echo "$whole" ;; *) uname -n ;; esac
}
