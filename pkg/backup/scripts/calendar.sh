# next_period CALENDAR SECONDS prints when the next period after that time begins.
next_period() {
	elapses=$(TZ=UTC systemd-analyze calendar --base-time="@$2" "$1")
	elapse=$(printf '%s\n' "$elapses" | sed -n 's/^ *Next elapse: [A-Za-z]* \([0-9]\)/\1/p')
	[ "$elapse" ] || fail "the schedule $1 has no time left"
	date -d "$elapse" +%s
}
