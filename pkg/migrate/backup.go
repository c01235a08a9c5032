package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v2"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// backup collects, for each task, what it will change.
type backup []backupEntry

type backupEntry struct {
	task    *plan.Task
	objects []stored
	// remark is for what is no object, such as a server's labels.
	remark string
}

func (b *backup) keep(task *plan.Task, objects ...stored) {
	*b = append(*b, backupEntry{task: task, objects: objects})
}

func (b *backup) remark(task *plan.Task, format string, args ...any) {
	*b = append(*b, backupEntry{task: task, remark: fmt.Sprintf(format, args...)})
}

// saveBackup writes the file that the user named, or else one whose name begins with the stem.
func (m *migration) saveBackup(ctx context.Context, stem, header string) error {
	file, err := createNumbered(cmp.Or(m.Backup, stem+time.Now().Format("-20060102-150405.yaml")))
	if err == nil {
		if err = errors.Join(m.backup.write(ctx, file, header), file.Sync(), file.Close()); err != nil {
			_ = os.Remove(file.Name()) // Half a backup would pass for a whole one.
		}
	}
	if err != nil {
		return plan.Failf(reason.BackupFailed, "nothing was changed, since the backup could not be saved: %w", err).
			Thenf("give --backup a file in a directory that you can write to")
	}
	path, _ := filepath.Abs(file.Name())
	m.Note("Backup: " + cmp.Or(path, file.Name()))
	return nil
}

// createNumbered never opens a file that exists. The mode is private, as specs can hold tokens.
func createNumbered(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory", path)
	}
	extension := filepath.Ext(path)
	for number, name := 2, path; ; number++ {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
		name = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), number, extension)
	}
}

func (b backup) write(ctx context.Context, file io.Writer, header string) error {
	if _, err := io.WriteString(file, header); err != nil {
		return err
	}
	for batch := range slices.Chunk(b, 256) {
		texts := make([][]byte, len(batch))
		err := plan.InParallel(ctx, len(batch), runtime.NumCPU(), func(ctx context.Context, i int) (err error) {
			texts[i], err = batch[i].text()
			return cmp.Or(err, ctx.Err())
		})
		if err == nil {
			_, err = file.Write(slices.Concat(texts...))
		}
		if err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(file, endLine)
	return err
}

func (e backupEntry) text() (text []byte, err error) {
	if !e.task.Runnable() {
		return nil, nil
	}
	if e.remark != "" {
		text = fmt.Appendf(text, "%s\n", e.remark)
	}
	for _, raw := range e.objects {
		if raw == nil {
			continue
		}
		object := raw.object()
		object.SetManagedFields(nil)
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "---\n%s", document)
	}
	return text, nil
}
