# Reads and replaces the API server's encryption config, which is at $file.

# From 1.34 the API server publishes the hash of what it has loaded.
loaded_hash() {
	api_curl -m 10 --cert $kube/pki/apiserver-kubelet-client.crt --key $kube/pki/apiserver-kubelet-client.key https://127.0.0.1:6443/metrics |
		sed -n 's/^apiserver_encryption_config_controller_last_config_info.*[{,]hash="sha256:\([0-9a-f]*\)".*/\1/p'
}

# is_stale tells whether an API server runs with something else than the file. With no hash, the times have to tell.
is_stale() {
	container=$(running kube-apiserver | head -n 1)
	[ "$container" ] || return 1
	hash=$(loaded_hash)
	if [ "$hash" ]; then
		[ "$hash" != "$(sha256sum <"$file" | cut -c-64)" ]
		return
	fi
	created=$(ctr -n k8s.io containers info "$container" | sed -n 's/.*"CreatedAt": *"\([^"]*\)".*/\1/p')
	[ ! "$created" ] || [ "$(stat -Lc %.9Z "$file" | tr -d .)" -ge "$(date -d "$created" +%s%N)" ]
}

read_encryption() {
	[ -e "$file" ] || fail "$file is missing"
	say_file config "$file"
	! is_stale || say stale yes
	! ready || say ready yes
}

install_encryption() {
	if [ "$(cat "$file")" != "$(printf %s "$text")" ]; then
		keep_old "$file"
		rewrite "$file" "$text"
		# The name has to outlast a power cut before anything is written with the new key.
		sync "${file%/*}"
	fi
	restart_components kube-apiserver
	! is_stale || fail "the API server has not loaded $file"
}
