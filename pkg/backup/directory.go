package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// partialSuffix ends the name of a file that is being written. It has been abandoned once it has not grown for a day.
const (
	partialSuffix  = ".partial"
	abandonedAfter = 24 * time.Hour
)

// directory is a Store on this computer. The first archive creates it.
type directory string

func (d directory) Location(name string) string { return filepath.Join(string(d), name) }

func (d directory) unwritable(err error) error {
	return plan.Failf(reason.Unwritable, "%w", err).Thenf("check the permissions and the free space of %s, or back up to another place", d)
}

func (d directory) Check(_ context.Context, size int64) error {
	existing := filepath.Clean(string(d))
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	if err != nil {
		return d.unwritable(err)
	}
	if !info.IsDir() {
		return d.unwritable(errors.New(existing + " is not a directory"))
	}
	free, err := freeSpace(existing)
	if err != nil {
		return d.unwritable(err)
	}
	return checkRoom(string(d), free, size)
}

func (d directory) put(_ context.Context, name string, content io.Reader, readBack func(io.Reader) error) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return d.unwritable(err)
	}
	d.removeAbandoned()
	file, err := os.CreateTemp(string(d), name+".*"+partialSuffix)
	if err != nil {
		return d.unwritable(err)
	}
	defer func() { _ = os.Remove(file.Name()) }()
	defer func() { _ = file.Close() }()
	size, err := io.Copy(file, content)
	if err := errors.Join(err, file.Sync()); err != nil {
		return d.unwritable(err)
	}
	if err := readBack(io.NewSectionReader(file, 0, size)); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return d.unwritable(err)
	}
	if err := os.Rename(file.Name(), d.Location(name)); err != nil {
		return d.unwritable(err)
	}
	d.sync()
	return nil
}

// sync makes a rename outlast a crash, on the systems that can sync a directory.
func (d directory) sync() {
	if dir, err := os.Open(string(d)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// removeAbandoned deletes what killed runs have left. A failure costs only space.
func (d directory) removeAbandoned() {
	dir := os.DirFS(string(d))
	names, _ := fs.Glob(dir, "*"+suffix+".*"+partialSuffix)
	for _, name := range names {
		if info, err := fs.Stat(dir, name); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(d.Location(name))
		}
	}
}

func (d directory) sizes(context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	dir := os.DirFS(string(d))
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && !strings.HasPrefix(name, scheduledPrefix):
			return fs.SkipDir
		}
		// A scheduled backup may have pruned it by now.
		if info, err := fs.Stat(dir, name); err == nil && info.Mode().IsRegular() {
			sizes[name] = info.Size()
		}
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, plan.Failf(reason.Unreadable, "list %s: %w", d, err).Thenf("check the path and its permissions")
	}
	return sizes, nil
}

// checkRoom returns an error unless a file of that size leaves some space free.
func checkRoom(where string, free, size int64) error {
	needed := size + spareRoom
	if free >= needed {
		return nil
	}
	return plan.Failf(reason.NoRoomForBackup, "%s has %d MiB free, and a backup may need %d", where, free>>20, needed>>20).
		Thenf("free some space there, then %s", plan.RunAgain)
}

// spareRoom is for the files beside the database, and for its growth during a backup.
const spareRoom = 128 << 20
