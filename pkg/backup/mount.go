package backup

import (
	"context"
	_ "embed" // For the shell library.
	"io"
	"path"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed scripts/mount.sh
var mountLibrary string

// Mount is a Store in a directory of a control plane, where a schedule keeps its archives.
type Mount struct {
	Host          Host
	HostName, Dir string
}

// Location has the form that scp takes.
func (m Mount) Location(name string) string { return m.HostName + ":" + path.Join(m.Dir, name) }

func (m Mount) script(what, call, name string) remote.Script {
	return packScript(what+" "+m.Location(name), call, script.Vars{"to": m.Dir, "name": name}, mountLibrary)
}

// Check also refuses a directory that is on the host's own disk.
func (m Mount) Check(ctx context.Context, size int64) error {
	text, err := m.Host.Run(ctx, m.script("look at", "survey_store", ""))
	if err != nil {
		return err
	}
	return checkRoom(m.Location(""), numberIn(script.Parse(text).Text("free")), size)
}

func (m Mount) put(ctx context.Context, name string, content io.Reader, readBack func(io.Reader) error) error {
	err := m.write(ctx, name, content, readBack)
	if err != nil {
		cleanup, cancel := plan.CleanupContext(ctx)
		defer cancel()
		_, _ = m.Host.Run(cleanup, m.script("delete", `store_delete "$name.partial"`, name)) // A later backup deletes it too.
	}
	return err
}

func (m Mount) write(ctx context.Context, name string, content io.Reader, readBack func(io.Reader) error) error {
	receive := m.script("write", "check_store\nstore_receive \"$name\"", name)
	receive.Input = content
	if _, err := m.Host.Run(ctx, receive); err != nil {
		return err
	}
	stored, sent := io.Pipe()
	defer func() { _ = stored.Close() }()
	go func() {
		_ = sent.CloseWithError(m.Host.Stream(ctx, m.script("read", `cat "$to/$name.partial"`, name), sent))
	}()
	if err := readBack(stored); err != nil {
		return err
	}
	_, err := m.Host.Run(ctx, m.script("rename", `store_commit "$name"`, name))
	return err
}

func (m Mount) sizes(ctx context.Context) (map[string]int64, error) {
	text, err := m.Host.Run(ctx, m.script("list", "list_sizes", ""))
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, line := range script.Parse(text)["file"] {
		size, name, _ := strings.Cut(line, " ")
		sizes[name] = numberIn(size)
	}
	return sizes, nil
}
