# Keeps archives in the directory $to of a control plane. bucket.sh has the same functions for S3.

# mount_of PATH prints the type and the place of the file system that holds the path, or would hold it.
mount_of() {
	existing=$1
	while [ ! -d "$existing" ]; do existing=$(dirname "$existing"); done
	findmnt --noheadings --raw --output FSTYPE,TARGET --target "$existing/." | tail -n 1
}

# A backup on the host's own disk would be lost with the host. This also notices a share that is not mounted.
check_store() {
	mount=$(mount_of "$to")
	case $mount in
	tmpfs\ * | "$(mount_of /)" | "$(mount_of /var/lib/etcd)") fail "$to is not on a mount of its own, so its archives would be lost with this host" ;;
	esac
}

survey_store() {
	check_store
	mount_of "$to" >/dev/null
	say free "$(free_bytes "$existing")"
}

list_sizes() {
	check_store
	[ ! -d "$to" ] || find -H "$to" -maxdepth 2 -type f -name '*.age' -printf 'file=%s %P\n'
}

# store_list FOLDER
store_list() { [ ! -d "$to/$1" ] || ls "$to/$1"; }

# store_receive NAME saves its input under a temporary name. One that has not grown for a day has been abandoned.
store_receive() {
	umask 077
	into=$(dirname "$to/$1")
	mkdir -p "$into"
	find -H "$into" -maxdepth 1 -name '*.tar.gz.age.partial' -mtime +0 -delete
	cat >"$to/$1.partial"
	sync "$to/$1.partial"
}

# store_commit NAME
store_commit() {
	mv "$to/$1.partial" "$to/$1"
	sync "$(dirname "$to/$1")" || :
}

# store_put FILE NAME
store_put() {
	mount_of "$to" >/dev/null
	check_room "$existing" "$(stat -c %s "$1")"
	store_receive "$2" <"$1"
	[ "$(sha256sum <"$1")" = "$(sha256sum <"$to/$2.partial")" ] || fail "$to/$2.partial does not read back as it was written"
	store_commit "$2"
}

# store_delete NAME
store_delete() { rm -f "$to/$1"; }
