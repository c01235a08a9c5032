# Who may log in to a server of ours, and how it proves who it is.
next_key=$own/host-key/key
host_key=/etc/ssh/ssh_host_ed25519_key
authorized_keys=/root/.ssh/authorized_keys

make_host_key() {
	# Its status 2 is an error that it has recovered from, and a worse one shows in the next steps.
	! has cloud-init || cloud-init status --wait >/dev/null || :
	await_address
	if [ ! -e $next_key ]; then
		mkdir -p $own
		draft=$(mktemp -d $own/host-key.XXXXXX)
		ssh-keygen -q -t ed25519 -N '' -C '' -f "$draft/key"
		sync "$draft/key" "$draft/key.pub"
		# Of two runs, the first to get here wins.
		mv -T "$draft" ${next_key%/*} 2>/dev/null || rm -r "$draft"
	fi
	say_file key $next_key.pub
}

# The private interface comes up late in the boot, under a name that varies.
await_address() {
	tries=240
	until [ "$(ip -o address show to "$address")" ]; do
		[ $((tries -= 1)) -gt 0 ] || return 0
		sleep 0.5
	done
	say address "$address"
}

use_host_key() {
	put 600 $host_key "$(cat $next_key)
"
	put 644 $host_key.pub "$(cat $next_key.pub)
"
	systemctl reload ssh 2>/dev/null || systemctl reload sshd
}

# A plain line with one of our keys is replaced too, as that from Hetzner's metadata, so that the key can be revoked later.
authorize() {
	others=
	[ ! -e $authorized_keys ] || others=$(lines=$lines awk -v comment="$comment" '
		BEGIN { count = split(ENVIRON["lines"], words); for (i = 2; i <= count; i += 3) ours[words[i]] }
		!($2 in ours) && !(NF == 3 && $3 == comment)' $authorized_keys)
	install -d -m 700 ${authorized_keys%/*}
	put 600 $authorized_keys "${others:+$others
}$lines
"
}
