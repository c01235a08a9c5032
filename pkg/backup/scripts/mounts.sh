# Finds the files that a control plane's components need.

# read_mounts MANIFEST prints mount=PATH for each read-only hostPath, and key=PATH for the encryption config.
# It reads a list's item at a time, whatever the order of its keys, in block or flow style.
read_mounts() {
	awk -v quote="'" '
	function value(key,    text) {
		if (!match(item, "[\n{, ]" key ": +[^\n,}]*")) return ""
		text = substr(item, RSTART, RLENGTH)
		sub(/^[^:]*: +/, "", text)
		return bare(text)
	}
	function bare(text) {
		sub(/ +#.*/, "", text)
		sub("^[\"" quote "]", "", text)
		sub("[\"" quote "]? *$", "", text)
		return text
	}
	function end_item(    name) {
		name = value("name")
		if (value("mountPath") != "") {
			inside[name] = value("mountPath")
			if (value("readOnly") == "true") read_only[name] = 1
		}
		if (item ~ /hostPath:/) outside[name] = value("path")
		item = ""
	}
	{ sub(/\r$/, "") }
	/^ *#/ { next }
	/^ *- / { end_item() }
	{ item = item "\n" $0 }
	sub(/.*--encryption-provider-config=/, "") { key = bare($0) }
	END {
		end_item()
		for (name in outside) {
			if (name in read_only) print "mount=" outside[name]
			at = inside[name]
			sub(/\/$/, "", at)
			if (at != "" && index(key "/", at "/") == 1 && length(at) > longest) {
				longest = length(at)
				on_host = outside[name] substr(key, longest + 1)
			}
		}
		if (key != "") print "key=" (on_host != "" ? on_host : key)
	}' "$1"
}

# list_needed prints a file or directory on each line. The system's own files stay out, and so do the kubeconfigs, which kubeadm makes.
list_needed() {
	printf '%s\n' $kube/pki $kube/manifests/etcd.yaml
	for component in kube-apiserver kube-controller-manager kube-scheduler; do
		manifest=$kube/manifests/$component.yaml
		[ -e $manifest ] || fail "$manifest is missing"
		echo $manifest
		mounts=$(read_mounts $manifest)
		while IFS='=' read -r kind path; do
			case $kind:${path%/} in
			key:*) [ -f "$path" ] || fail "the API server's encryption config $path is missing" ;;
			*/ssl | */ssl/certs | */ca-certificates | */pki/ca-trust | */pki/tls | */pki/tls/certs | mount:/etc/pki) continue ;;
			*/localtime | */zoneinfo | *$kube/controller-manager.conf | *$kube/scheduler.conf) continue ;;
			esac
			[ ! -e "$path" ] || printf '%s\n' "$path"
		done <<EOF
$mounts
EOF
	done
}

# list_files prints the size and the path of each regular file among them.
list_files() {
	needed=$(list_needed)
	while IFS= read -r path; do
		odd=$(find -L "$path" -path '*[[:cntrl:]]*' -print -quit)
		[ ! "$odd" ] || fail "a name under $path has a control character"
		find -L "$(realpath -s "$path")" -type f -printf '%s %p\n'
	done <<EOF
$needed
EOF
}
