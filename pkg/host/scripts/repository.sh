# Points apt or dnf at the Kubernetes repository. Each minor has one of its own.
apt_file=/etc/apt/sources.list.d/kubernetes.list
apt_key=/etc/apt/keyrings/kubernetes.asc
dnf_file=/etc/yum.repos.d/kubernetes.repo

use_repository() { if has apt-get; then use_apt_repository; else use_dnf_repository; fi; }

use_dnf_repository() {
	put 644 $dnf_file "[kubernetes]
name=Kubernetes
baseurl=$repository/rpm/
gpgcheck=1
gpgkey=$repository/rpm/repodata/repomd.xml.key
exclude=kubeadm kubelet kubectl
"
	dnf clean --quiet expire-cache
}

# other_entries URL prints the files in which apt has that repository, besides ours. apt ignores a URL's scheme.
other_entries() {
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
		[ -e "$file" ] && [ "$file" != $apt_file ] || continue
		url=${1#*://} awk '
			function entry_ends() { if (listed && !off) print FILENAME; listed = off = 0 }
			/^[ \t\r]*$/ { entry_ends() }
			{ sub(/#.*/, "") }
			index($0, "://" ENVIRON["url"]) { listed = 1 }
			tolower($0) ~ /^enabled:[ \t]*(no|false)/ { off = 1 }
			END { entry_ends() }' "$file"
	done
}

# Two entries for one repository, with different keyrings, make every apt-get fail.
sources_agree() {
	url=$(awk -v key="signed-by=$apt_key" 'index($0, key) { sub(/\/$/, "", $3); print $3 }' $apt_file 2>/dev/null)
	[ ! "$url" ] || [ ! "$(other_entries "$url")" ]
}

fix_sources() { rm $apt_file; }

# An entry that the host has for this repository is used as it is, so that ours cannot conflict with it.
use_apt_repository() {
	# apt passes over a file with this ending without a notice.
	[ ! -e $apt_file ] || grep -qF $apt_key $apt_file || cp -p $apt_file $apt_file.before-kubectl-machines.bak
	theirs=$(other_entries "$repository/deb")
	if [ "$theirs" ]; then
		rm -f $apt_file
		apt_update
		[ ! "$(signature_fault)" ] || fail "$(signature_fault)
apt rejects the signature of the entry in $theirs: renew its key, or remove that entry"
		return
	fi
	fetch_key "$repository" || fail "cannot fetch the key of $repository: check kubernetesVersion, and the host's connection"
	put 644 $apt_file "deb [signed-by=$apt_key] $repository/deb/ /
"
	apt_update
	case $(signature_fault) in *EXPKEYSIG* | *[Ee]xpired*) fetch_latest_key && apt_update ;; esac
	fault=$(signature_fault)
	[ "$fault" ] || return 0
	rm $apt_file
	case $fault in
	*EXPKEYSIG* | *[Ee]xpired*) cause='its signing key has expired' ;;
	*'Packet v3'*) cause="it has a version 3 signature, which this system's apt no longer accepts" ;;
	*) cause='apt rejects its signature' ;;
	esac
	fail "$fault
$repository cannot be used: $cause. Choose a later Kubernetes minor, or set packages to preinstalled or to a mirror that you sign"
}

# signature_fault prints what the last update said against the repository. Its URL may have been redirected.
signature_fault() { printf '%s\n' "$said" | grep -F "/${repository##*/}/deb" | grep -E 'GPG error|signature verification' || :; }

fetch_key() {
	key=$(curl -fsSL --retry 3 "$1/deb/Release.key") && put 644 $apt_key "$key
"
}

# All minors have one key. An old minor's copy of it expires, while later minors' copies are extended.
fetch_latest_key() {
	minor=${repository##*.}
	while fetch_key "${repository%.*}.$((minor += 1))" 2>/dev/null && [ $minor -lt $((${repository##*.} + 20)) ]; do :; done
}
