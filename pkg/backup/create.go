package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed" // For the shell libraries.
	"io"
	"strconv"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/gzip"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

var (
	//go:embed scripts/mounts.sh
	mountsLibrary string
	//go:embed scripts/pack.sh
	packLibrary string
)

// Host runs scripts on a control plane. host.Handle is the real one.
type Host interface {
	Run(ctx context.Context, s remote.Script) (string, error)
	Stream(ctx context.Context, s remote.Script, stdout io.Writer) error
}

// packScript is like script.New, and adds the functions and variables that make an archive.
func packScript(name, call string, vars script.Vars, libraries ...string) remote.Script {
	limits := script.Vars{
		"format":         strconv.Itoa(Format),
		"max_files":      strconv.Itoa(maxFiles),
		"max_files_size": strconv.Itoa(maxFilesSize),
		"spare_room":     strconv.Itoa(spareRoom),
	}
	return script.New(name, call, limits.With(vars), append([]string{etcd.Library, mountsLibrary, packLibrary}, libraries...)...)
}

// Survey returns the size of a control plane's database, or why that host cannot give an archive. It changes nothing.
func Survey(ctx context.Context, controlPlane Host) (size int64, err error) {
	text, err := controlPlane.Run(ctx, packScript("look at etcd", "survey", nil))
	if err != nil {
		return 0, err
	}
	output := script.Parse(text)
	size = numberIn(output.Text("size"))
	if size == 0 {
		return 0, plan.Failf(reason.NoQuorum, "its member of etcd is down or has no quorum, so its data may be stale").
			Thenf("see `kubectl machines cluster status`; after a lost quorum, `cluster recover` starts from the best survivor")
	}
	return size, checkRoom("/var/lib", numberIn(output.Text("free")), size)
}

// numberIn returns 0 for what is no number.
func numberIn(text string) int64 {
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}

// ParseRecipients reads public keys, and returns an error unless age can encrypt to all of them together.
func ParseRecipients(keys []string) ([]age.Recipient, error) {
	const next = "give --recipient or backups.recipients the public key that age-keygen prints, or the line of an SSH key's .pub file"
	var recipients []age.Recipient
	for i, key := range keys {
		recipient, err := clusterfile.ParseRecipient(key)
		if err != nil {
			return nil, plan.Failf(reason.InvalidSetting, "recipient %d: %w", i+1, err).Thenf(next)
		}
		recipients = append(recipients, recipient)
	}
	if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
		return nil, plan.Failf(reason.InvalidSetting, "every archive is encrypted: %w", err).Thenf(next)
	}
	return recipients, nil
}

// Order is an archive to make.
type Order struct {
	Cluster, Name string
	From          Host
	To            Store
	Recipients    []age.Recipient
}

// Create streams the archive from the control plane to the store, and checks it on the way, since we cannot decrypt it later.
// It has its name only if the store gives back the same bytes.
func (o Order) Create(ctx context.Context) error {
	// The first failure is the cause. The others follow from the pipes that it breaks.
	streaming, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	end := func(err error, pipe interface{ CloseWithError(error) error }) {
		if err != nil {
			fail(err)
		}
		_ = pipe.CloseWithError(err)
	}
	plain, plainWriter := io.Pipe()
	sealed, sealedWriter := io.Pipe()
	written := sha256.New()
	var stages sync.WaitGroup
	stages.Go(func() {
		pack := packScript("take a snapshot of etcd", "pack", script.Vars{"cluster": o.Cluster})
		end(o.From.Stream(streaming, pack, plainWriter), plainWriter)
	})
	stages.Go(func() {
		err := o.seal(plain, io.MultiWriter(written, sealedWriter))
		end(err, sealedWriter)
		end(err, plain)
	})
	plan.Doing(ctx, "take a snapshot of etcd")
	err := o.To.put(ctx, o.Name, sealed, func(stored io.Reader) error {
		plan.Doing(ctx, "read it back")
		return o.compare(stored, written.Sum(nil))
	})
	end(err, sealed)
	stages.Wait()
	if err != nil {
		return context.Cause(streaming)
	}
	return nil
}

// seal compresses and encrypts a tar file, and ends the result only if a restore would accept it.
func (o Order) seal(plain io.Reader, sealed io.Writer) error {
	encrypted, err := age.Encrypt(sealed, o.Recipients...)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(encrypted)
	if _, err := readTar(io.TeeReader(plain, compressed)); err != nil {
		return plan.Failf(reason.BackupFailed, "the host has sent an archive that cannot be used: %w", err).Thenf(plan.RunAgain)
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return encrypted.Close()
}

func (o Order) compare(stored io.Reader, written []byte) error {
	read := sha256.New()
	if _, err := io.Copy(read, stored); err != nil {
		return plan.Failf(reason.StoreFailed, "read it back: %w", err).Thenf(plan.RunAgain)
	}
	if !bytes.Equal(read.Sum(nil), written) {
		return plan.Failf(reason.StoreFailed, "it does not read back as it was written").Thenf("check %s, or back up to another place", o.To.Location(""))
	}
	return nil
}
