package backup

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/gzip"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Archive is an encrypted archive, and the identity to read it with.
type Archive struct {
	location string
	identity identityFile
	fetch    func(context.Context) (io.ReadCloser, error)
}

// Open returns the archive at a path or an s3:// URL. It reads only the identity file.
// The environment gives what the S3 settings leave out. Call Unlock next, in case the identity has a passphrase.
func Open(location string, s3 clusterfile.S3, identityFile string) (Archive, error) {
	identity, err := readIdentityFile(identityFile)
	if err != nil {
		return Archive{}, err
	}
	a := Archive{location: location, identity: identity}
	if !clusterfile.IsS3(location) {
		a.fetch = func(context.Context) (io.ReadCloser, error) { return openFile(homedir.Expand(location)) }
		return a, nil
	}
	b, err := newBucket(location, s3)
	if err != nil {
		return Archive{}, err
	}
	a.fetch = func(ctx context.Context) (io.ReadCloser, error) { return b.get(ctx, b.prefix) }
	return a, nil
}

const seeList = "check the name; `kubectl machines backup list -f FILE` shows the archives"

func openFile(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, plan.Failf(reason.Unreadable, "%w", err).Thenf(seeList)
	}
	return file, nil
}

func (a Archive) String() string { return a.location }

// Unlock returns the archive with its identity ready for use. It asks for the identity's passphrase, if that has one.
func (a Archive) Unlock(ctx context.Context, terminal Terminal) (_ Archive, err error) {
	a.identity, err = a.identity.unlock(ctx, terminal)
	return a, err
}

// Decrypt returns the plain tar.gz. An archive that is truncated or altered fails at that point of the stream.
func (a Archive) Decrypt(ctx context.Context) (io.ReadCloser, error) {
	if a.identity.keys == nil {
		return nil, a.identity.locked()
	}
	stored, err := a.fetch(ctx)
	if err != nil {
		return nil, err
	}
	plain, err := a.decrypt(explained{stored, ctx, a.unreadable})
	if err != nil {
		_ = stored.Close()
		return nil, a.damaged(err)
	}
	return struct {
		io.Reader
		io.Closer
	}{explained{plain, ctx, a.damaged}, stored}, nil
}

func (a Archive) decrypt(stored io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(stored)
	intro, err := buffered.Peek(len(ageIntro))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !strings.HasPrefix(ageIntro, string(intro)) {
		return nil, plan.Failf(reason.DamagedArchive, "%s is not an archive: age has not encrypted it", a).Thenf(seeList)
	}
	plain, err := age.Decrypt(buffered, a.identity.keys...)
	if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
		return nil, plan.Failf(reason.WrongIdentity, "%s is not encrypted to the identity %s", a, a.identity.path).
			Thenf("give the private key of one of the recipients that the archive was made with")
	}
	return plain, err
}

// Verify reads all of the archive, checks every checksum, and returns what it holds. It keeps only the small files in memory.
func (a Archive) Verify(ctx context.Context) (Contents, error) {
	plain, err := a.Decrypt(ctx)
	if err != nil {
		return Contents{}, err
	}
	defer func() { _ = plain.Close() }()
	unzipped, err := gzip.NewReader(plain)
	if err != nil {
		return Contents{}, a.damaged(err)
	}
	contents, err := readTar(unzipped)
	if err != nil {
		return Contents{}, a.damaged(err)
	}
	return contents, nil
}

// damaged blames the archive for an error that has no reason yet.
func (a Archive) damaged(err error) error {
	if problem, known := errors.AsType[*plan.Problem](err); known {
		return problem
	}
	if errors.Is(err, errLaterFormat) {
		return plan.Failf(reason.UnknownFormat, "%s: %w", a, err).Thenf("update the plugin")
	}
	return plan.Failf(reason.DamagedArchive, "%s is truncated or altered: %w", a, err).Thenf("copy it again, or use another archive")
}

// unreadable keeps a failed read from passing for damage.
func (a Archive) unreadable(err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	return plan.Failf(reason.Unreadable, "read %s: %w", a, err).Thenf("check that it is a file and can be reached, then %s", plan.RunAgain)
}

// explained is a stream that ends with its context, and whose errors say what they mean.
type explained struct {
	source  io.Reader
	ctx     context.Context
	explain func(error) error
}

func (e explained) Read(buffer []byte) (int, error) {
	if e.ctx.Err() != nil {
		return 0, plan.Failf(reason.Interrupted, "%w", context.Cause(e.ctx)).Thenf(plan.RunAgain)
	}
	n, err := e.source.Read(buffer)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
		err = e.explain(err)
	}
	return n, err
}
