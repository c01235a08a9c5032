package bind

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// backupFile has a temporary name until it is whole, since half a backup would pass for one.
// Its mode is 0600: objects can hold secrets.
type backupFile struct {
	*os.File
	// path is the name that it gets, if that is free.
	path string
}

// newBackupFile starts the file that the user has named. With no name, it takes the first place that can be written to.
func newBackupFile(path string) (*backupFile, error) {
	name := "bind-backup-" + time.Now().Format("20060102-150405") + ".yaml"
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, name)
	}
	if path != "" {
		return startFile(path)
	}
	var failures []error
	for _, place := range []func() (string, error){os.Getwd, homeBackups, tempBackups} {
		dir, err := place()
		if err != nil {
			failures = append(failures, err)
			continue
		}
		file, err := startFile(filepath.Join(dir, name))
		if err == nil {
			return file, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func homeBackups() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(home, ".kube", "machines-backups")
	return dir, os.MkdirAll(dir, 0o700)
}

func tempBackups() (string, error) { return os.MkdirTemp("", "machines-backups-") }

func startFile(path string) (*backupFile, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return nil, err
	}
	return &backupFile{File: file, path: path}, nil
}

// keep gives the file its name, with a number if that is taken. It never replaces a file.
func (f *backupFile) keep() (string, error) {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return "", err
	}
	extension := filepath.Ext(f.path)
	for number, name := 2, f.path; ; number++ {
		reserved, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			return name, errors.Join(reserved.Close(), os.Rename(f.Name(), name))
		}
		if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		name = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(f.path, extension), number, extension)
	}
}

// discard removes the file, unless it was kept.
func (f *backupFile) discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}
