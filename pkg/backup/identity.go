package backup

import (
	"context"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	maxIdentitySize = 1 << 20
	// ageIntro starts every file that age has encrypted.
	ageIntro = "age-encryption.org/"
)

var errPassphrase = errors.New("the passphrase is missing or incorrect")

// Terminal asks the user for a passphrase.
type Terminal interface {
	CanAsk() bool
	AskSecret(ctx context.Context, question string) (string, error)
}

// identityFile is a file of private keys. It has none until it is unlocked, if it has a passphrase.
type identityFile struct {
	path, content string
	keys          []age.Identity
}

func readIdentityFile(path string) (identityFile, error) {
	if path == "" {
		return identityFile{}, plan.Failf(reason.Usage, "an archive is encrypted, and no identity was given").
			Thenf("add --identity FILE, with the private key of one of its recipients")
	}
	content, err := readAtMost(homedir.Expand(path), maxIdentitySize)
	if err != nil {
		return identityFile{}, plan.Failf(reason.Unreadable, "read the identity: %w", err).Thenf("check the path and its permissions")
	}
	file := identityFile{path: path, content: string(content)}
	file.keys, err = parseIdentities(file.content, "")
	if err != nil && !errors.Is(err, errPassphrase) {
		return identityFile{}, file.unusable(err)
	}
	return file, nil
}

func readAtMost(path string, size int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, size))
}

func (f identityFile) unusable(cause error) error {
	return plan.Failf(reason.BadIdentity, "the identity %s: %w", f.path, cause).
		Thenf("give the file that age-keygen wrote, or a private SSH key of the type ed25519 or RSA")
}

func (f identityFile) locked() error {
	return plan.Failf(reason.BadIdentity, "the identity %s: %w", f.path, errPassphrase).
		Thenf("run the command on a terminal, where it asks for the passphrase")
}

// unlock asks for the passphrase up to three times, if the file has one.
func (f identityFile) unlock(ctx context.Context, terminal Terminal) (identityFile, error) {
	question := "Passphrase of " + f.path
	for tries := 0; f.keys == nil; tries++ {
		if tries == 3 || !terminal.CanAsk() {
			return f, f.locked()
		}
		passphrase, err := terminal.AskSecret(ctx, question)
		if err != nil {
			return f, err
		}
		f.keys, err = parseIdentities(f.content, passphrase)
		if err != nil && !errors.Is(err, errPassphrase) {
			return f, f.unusable(err)
		}
		question = "That is incorrect. Passphrase of " + f.path
	}
	return f, nil
}

// parseIdentities reads age's keys or an SSH key. Its errors never repeat the content.
func parseIdentities(content, passphrase string) ([]age.Identity, error) {
	if strings.HasPrefix(content, ageIntro) {
		return decryptIdentities(strings.NewReader(content), passphrase)
	}
	text := plainLines(content)
	switch upper := strings.ToUpper(text); {
	case strings.HasPrefix(text, armor.Header):
		return decryptIdentities(armor.NewReader(strings.NewReader(text)), passphrase)
	case strings.Contains(text, "PRIVATE KEY-----"):
		key, err := parseSSHKey([]byte(text), passphrase)
		if err != nil {
			return nil, err
		}
		return []age.Identity{key}, nil
	case strings.Contains(upper, "AGE-SECRET-KEY-"):
		return parseAgeKeys(upper)
	case strings.Contains(upper, "AGE-PLUGIN-"):
		return nil, errors.New("it is for an age plugin, which only age itself can run")
	case strings.HasPrefix(text, "age1"), strings.HasPrefix(text, "ssh-"):
		return nil, errors.New("it is a public key")
	default:
		return nil, errors.New("it holds no private key")
	}
}

// plainLines undoes what editors and terminals do to a file, and leaves out its comments.
func plainLines(content string) string {
	decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), content) // Its decoders replace what they cannot read.
	var text strings.Builder
	for line := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '\n' || r == '\r' || r == '\ufeff' }) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" {
			text.WriteString(line + "\n")
		}
	}
	return text.String()
}

// parseAgeKeys passes over other lines, such as the public key that age-keygen prints to the terminal.
func parseAgeKeys(text string) ([]age.Identity, error) {
	var keys strings.Builder
	for word := range strings.FieldsSeq(text) {
		if strings.HasPrefix(word, "AGE-SECRET-KEY-") {
			keys.WriteString(word + "\n")
		}
	}
	identities, err := age.ParseIdentities(strings.NewReader(keys.String()))
	if err != nil {
		return nil, errors.New("its key is mistyped, or cut short")
	}
	return identities, nil
}

func decryptIdentities(encrypted io.Reader, passphrase string) ([]age.Identity, error) {
	if passphrase == "" {
		return nil, errPassphrase
	}
	key, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(encrypted, key)
	if errors.Is(err, age.ErrIncorrectIdentity) {
		return nil, errPassphrase
	}
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(plain)
	if err != nil {
		return nil, err
	}
	return parseIdentities(string(content), "")
}

func parseSSHKey(pem []byte, passphrase string) (age.Identity, error) {
	key, err := ssh.ParseRawPrivateKey(pem)
	_, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked && passphrase == "" {
		return nil, errPassphrase
	}
	if isLocked {
		key, err = ssh.ParseRawPrivateKeyWithPassphrase(pem, []byte(passphrase))
	}
	if errors.Is(err, x509.IncorrectPasswordError) {
		return nil, errPassphrase
	}
	if err != nil {
		return nil, err
	}
	switch key := key.(type) {
	case *ed25519.PrivateKey:
		return agessh.NewEd25519Identity(*key)
	case ed25519.PrivateKey:
		return agessh.NewEd25519Identity(key)
	case *rsa.PrivateKey:
		return agessh.NewRSAIdentity(key)
	default:
		return nil, errors.New("age cannot use an SSH key of its type")
	}
}
