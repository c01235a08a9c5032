# Installs the schedule on a control plane, and says how it is doing. common.sh removes it.
timer=kubectl-machines-backup.timer
units=/etc/systemd/system

# A new schedule has to work once before it takes the place of the old one. Its settings come last, and so mark it as whole.
install_schedule() {
	next_period "$calendar" "$(date +%s)" >/dev/null
	for program in age openssl; do
		has $program || [ ! "$may_install" ] || install_packages $program
		has $program || fail "the program $program is missing"
	done
	trial=$own/schedule.new
	trap 'rm -rf $trial' EXIT
	rm -rf $trial
	install -d -m 700 $trial
	put 700 $trial/backup.sh "$runner"
	[ ! "$keys" ] || put 600 $trial/s3-keys "$keys"
	sh $trial/backup.sh

	install -d -m 700 $own/schedule
	rm -f $own/schedule/settings.json $own/schedule/failure
	[ "$keys" ] || rm -f $own/schedule/s3-keys
	mv -f $trial/* $own/schedule/
	put 644 $units/kubectl-machines-backup.service "$service_unit"
	put 644 $units/$timer "$timer_unit"
	systemctl daemon-reload
	systemctl enable --quiet $timer
	systemctl restart $timer
	put 600 $own/schedule/settings.json "$settings"
}

observe_schedule() {
	cd $own/schedule
	say_file settings settings.json
	say_file keys s3-keys
	say_file failure failure
	say digest "$(cat backup.sh $units/kubectl-machines-backup.service $units/$timer 2>/dev/null | sha256sum | cut -c-64)"
	! systemctl is-enabled --quiet $timer || ! systemctl is-active --quiet $timer || say running yes
	since=$(stat -c %Y backup.sh)
	if [ -e newest ]; then
		say newest "$(cat newest)"
		since=$(cut -d' ' -f1 newest)
	fi
	calendar=$(sed -n 's/^OnCalendar=//p' $units/$timer 2>/dev/null) || :
	say due "$(next_period "$calendar" "$since" 2>/dev/null)"
}
