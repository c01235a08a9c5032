//go:build unix

package convert

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives a new file the owner and group of the one that it replaces. Only root may give
// a file away, so another user's file keeps at most its group, as after a git checkout.
func keepOwner(file *os.File, old fs.FileInfo) {
	stat, known := old.Sys().(*syscall.Stat_t)
	if known && file.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = file.Chown(-1, int(stat.Gid))
	}
}
