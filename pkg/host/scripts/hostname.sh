# Renames a host, and leaves its network alone. The name itself changes last, so a rerun knows the old one.
rename() {
	if [ -d /etc/cloud ]; then
		put 644 /etc/cloud/cloud.cfg.d/99-kubectl-machines.cfg "preserve_hostname: true
hostname: \"${name%%.*}\"
fqdn: \"$name\"
"
	fi
	keep_copy /etc/hosts
	table=$(old=$(uname -n) new=$name awk '
		BEGIN { old = tolower(ENVIRON["old"]); new = ENVIRON["new"] }
		$1 !~ /^#/ {
			for (i = 2; i <= NF && $i !~ /^#/; i++) {
				if (tolower($i) == old && old !~ /^localhost/) $i = new
				if ($i == new) listed = 1
			}
		}
		{ print }
		END { if (!listed) print "127.0.1.1", new }' /etc/hosts)
	put 644 /etc/hosts "$table
"
	hostnamectl set-hostname "$name"
}
