//go:build unix

package backup

import "golang.org/x/sys/unix"

// freeSpace returns how many bytes this user may still write to a directory's file system.
func freeSpace(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * int64(stat.Bsize), err //nolint:unconvert // The types differ between systems.
}
