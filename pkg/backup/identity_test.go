package backup_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"io"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/archives"
)

// typist gives its answers in turn. With none there is no terminal.
type typist []string

func (t *typist) CanAsk() bool { return len(*t) > 0 }

func (t *typist) AskSecret(context.Context, string) (string, error) {
	answer := (*t)[0]
	*t = (*t)[1:]
	return answer, nil
}

func opens(t *testing.T, path, identity string, answers ...string) error {
	archive, err := backup.Open(path, clusterfile.S3{}, testenv.WriteFile(t, "identity", identity))
	if err == nil {
		archive, err = archive.Unlock(t.Context(), (*typist)(&answers))
	}
	if err == nil {
		_, err = archive.Verify(t.Context())
	}
	return err
}

// sshKey returns a key's files: the public one, the private one, and that with the passphrase "open".
func sshKey(t *testing.T, key crypto.Signer) (public, private, locked string) {
	publicKey, err := ssh.NewPublicKey(key.Public())
	testenv.Must(t, err)
	plainBlock, err := ssh.MarshalPrivateKey(key, "")
	testenv.Must(t, err)
	lockedBlock, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte("open"))
	testenv.Must(t, err)
	return string(ssh.MarshalAuthorizedKey(publicKey)), string(pem.EncodeToMemory(plainBlock)), string(pem.EncodeToMemory(lockedBlock))
}

// lockWithAge does what `age -p` does, with the passphrase "open".
func lockWithAge(t *testing.T, text string) (binary, armored string) {
	passphrase, err := age.NewScryptRecipient("open")
	testenv.Must(t, err)
	passphrase.SetWorkFactor(4)
	encrypted, err := age.EncryptReader(strings.NewReader(text), passphrase)
	testenv.Must(t, err)
	var raw, ascii bytes.Buffer
	armorer := armor.NewWriter(&ascii)
	_, err = io.Copy(io.MultiWriter(&raw, armorer), encrypted)
	testenv.Must(t, err)
	testenv.Must(t, armorer.Close())
	return raw.String(), ascii.String()
}

func TestIdentitiesAsPeopleSaveThem(t *testing.T) {
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	testenv.Must(t, err)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	edPublic, edPrivate, edLocked := sshKey(t, edKey)
	rsaPublic, rsaPrivate, _ := sshKey(t, rsaKey)
	recipients, err := backup.ParseRecipients([]string{edPublic, strings.TrimSpace(rsaPublic) + " a comment"})
	testenv.Must(t, err)
	path, identity := archives.Encrypt(t, archives.Tar(t, archives.Members(t, small())), recipients...)
	ageKey := testenv.ReadFile(t, identity)
	unrelated, _ := archives.NewIdentity(t)

	for _, text := range []string{ageKey, "Public key: age1\n" + testenv.ReadFile(t, unrelated) + ageKey, edPrivate, rsaPrivate} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		testenv.Must(t, err)
		for _, saved := range []string{
			text, utf16, "\ufeff" + text, strings.TrimSpace(text), "# for prod\n\n" + text,
			strings.ReplaceAll(text, "\n", "\r\n"), "  " + strings.ReplaceAll(text, "\n", " \n  "),
		} {
			testenv.Must(t, opens(t, path, saved))
		}
	}

	binary, armored := lockWithAge(t, ageKey)
	for _, locked := range []string{edLocked, binary, armored} {
		testenv.Must(t, opens(t, path, locked, "mistyped", "open"))
		refused(t, opens(t, path, locked), reason.BadIdentity, "passphrase")
	}
	refused(t, opens(t, path, binary, "a", "b", "c", "open"), reason.BadIdentity, "passphrase")

	for text, cause := range map[string]string{
		"":                   "no private key",
		edPublic:             "it is a public key",
		ageKey[:50]:          "cut short",
		"AGE-PLUGIN-YUBIKEY": "plugin",
	} {
		err := opens(t, path, text)
		refused(t, err, reason.BadIdentity, cause)
		testenv.Lacks(t, err.Error(), ageKey[16:40])
	}
}
