package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// identity is a key or a certificate that can be offered to a host.
type identity struct {
	name string
	// public is nil for an encrypted file that does not reveal it.
	public ssh.PublicKey
	// private may ask for a passphrase, so it is called only once a host would accept the key.
	// It is nil if the file has only the public half.
	private func() (ssh.Signer, error)
	inAgent bool
}

// keyring finds the identities for one login.
type keyring struct {
	dialer *Dialer
	hop    *hop
	agent  []identity
	// passedOver says which files are of no use, and why.
	passedOver []string
}

// identities returns what to offer. The order matters, since sshd hangs up after six: first the keys
// from flags and the cluster file, and then, as ssh does, CertificateFile, the agent's keys, and IdentityFile.
func (k *keyring) identities(ctx context.Context) ([]identity, error) {
	var explicit, certificates, files []identity
	for _, path := range k.hop.explicitKeys {
		key, err := k.read(ctx, path)
		if err == nil && key.private == nil && !isCertificate(key.public.Type()) {
			err = errNotInAgent
		}
		if err != nil {
			return nil, plan.Failf(reason.BadKey, "the key %s: %w", path, err).
				Thenf("check the path, or add the key to the agent with ssh-add")
		}
		explicit = append(append(explicit, key), k.certificateBeside(ctx, path)...)
	}
	for _, path := range k.hop.paths("certificatefile") {
		certificates = append(certificates, k.readOptional(ctx, path)...)
	}
	for _, path := range k.hop.paths("identityfile") {
		files = append(files, k.readOptional(ctx, path)...)
		if len(certificates) == 0 {
			files = append(files, k.certificateBeside(ctx, path)...)
		}
	}

	var selected, others []identity
	for _, key := range k.agent {
		if i := indexOf(files, key.public); i >= 0 {
			selected = append(selected, files[i])
		} else if !k.hop.on("identitiesonly") {
			others = append(others, key)
		}
	}
	return k.usable(slices.Concat(explicit, certificates, selected, others, files)), nil
}

var errNotInAgent = errors.New("the agent does not hold it")

// usable gives each certificate its private key, and drops repeats and whatever cannot sign.
func (k *keyring) usable(all []identity) []identity {
	var usable []identity
	for _, key := range all {
		if indexOf(usable, key.public) >= 0 {
			continue
		}
		if key.private == nil {
			owner := slices.IndexFunc(all, func(other identity) bool {
				return other.private != nil && sameKey(other.public, plainKey(key.public))
			})
			if owner < 0 {
				k.passOver(key.name, errNotInAgent)
				continue
			}
			key.private, key.inAgent = all[owner].private, all[owner].inAgent
		}
		usable = append(usable, key)
	}
	return usable
}

func indexOf(keys []identity, public ssh.PublicKey) int {
	return slices.IndexFunc(keys, func(key identity) bool { return sameKey(key.public, public) })
}

func (k *keyring) passOver(name string, cause error) {
	k.passedOver = append(k.passedOver, fmt.Sprintf("; passed over %s: %v", name, cause))
}

func (k *keyring) certificateBeside(ctx context.Context, path string) []identity {
	return k.readOptional(ctx, strings.TrimSuffix(path, ".pub")+"-cert.pub")
}

// readOptional returns the identity in a file, if there is one.
func (k *keyring) readOptional(ctx context.Context, path string) []identity {
	key, err := k.read(ctx, path)
	if err == nil && key.private != nil && !key.inAgent && openToOthers(path) {
		err = errors.New("others can read it, so ssh ignores it too: run chmod 600 on it")
	}
	if err == nil {
		return []identity{key}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		k.passOver(path, err)
	}
	return nil
}

// read returns the identity that a file holds, or that it selects in the agent.
func (k *keyring) read(ctx context.Context, path string) (identity, error) {
	data, readErr := os.ReadFile(path)
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	signer, parseErr := ssh.ParsePrivateKey(data)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](parseErr)
	key := identity{name: path}
	switch {
	case parseErr == nil:
		key.public = signer.PublicKey()
	case isLocked && locked.PublicKey != nil:
		key.public = locked.PublicKey
	default:
		key.public = cmp.Or(publicKeyIn(path), publicKeyIn(path+".pub"))
	}

	held := indexOf(k.agent, key.public)
	isPrivate := bytes.Contains(data, []byte("PRIVATE KEY-----"))
	switch {
	case parseErr == nil && (held < 0 || !openToOthers(path)):
		key.private = func() (ssh.Signer, error) { return signer, nil }
	case held >= 0:
		key.private, key.inAgent = k.agent[held].private, true
	case readErr != nil:
		return identity{}, readErr
	case !isPrivate && key.public == nil:
		return identity{}, parseErr
	case !isPrivate:
	case key.public != nil && strings.HasPrefix(key.public.Type(), "sk-"):
		key.private = onlyWithSSH(path + " is a hardware key, which may want a touch")
	case !isLocked:
		key.private = onlyWithSSH(path + " is a hardware key, or has a format that only ssh reads")
	case k.dialer.asksWithProgram(k.hop):
		key.private = onlyWithSSH(whyAskpass)
	case k.dialer.canAsk(k.hop):
		key.private = func() (ssh.Signer, error) {
			return k.dialer.unlocked.Get(path, func() (ssh.Signer, error) { return k.unlock(ctx, path, data) })
		}
	case runtime.GOOS == "darwin":
		key.private = onlyWithSSH("the keychain may have the passphrase of " + path)
	default:
		return identity{}, errors.New("it has a passphrase, and there is no terminal to ask on")
	}
	return key, nil
}

func onlyWithSSH(why string) func() (ssh.Signer, error) {
	return func() (ssh.Signer, error) { return nil, &needsSSH{why: why} }
}

// unlock asks for a key's passphrase until it is right, as often as NumberOfPasswordPrompts allows.
func (k *keyring) unlock(ctx context.Context, path string, data []byte) (ssh.Signer, error) {
	question := "Passphrase of " + path
	for range k.hop.passwordPrompts() {
		passphrase, err := k.dialer.askSecret(ctx, question)
		if err != nil {
			return nil, err
		}
		if passphrase == "" {
			return nil, errors.New("no passphrase was given")
		}
		signer, err := ssh.ParsePrivateKeyWithPassphrase(data, []byte(passphrase))
		if err == nil {
			return signer, nil
		}
		if !errors.Is(err, x509.IncorrectPasswordError) {
			return nil, &needsSSH{why: path + " has a format that only ssh reads"}
		}
		question = "That is incorrect. Passphrase of " + path
	}
	return nil, errors.New("the passphrase is incorrect")
}

// publicKeyIn returns nil unless the file holds a public key or a certificate.
func publicKeyIn(path string) ssh.PublicKey {
	data, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	return key
}

// connectAgent lists the agent's keys, which can sign until the context ends. Having no agent is no error.
func (k *keyring) connectAgent(ctx context.Context) {
	if slices.Contains(k.hop.settings["identityagent"], "none") {
		return
	}
	connection, err := dialAgent(ctx, k.hop.agentSocket())
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	signers, _ := agent.NewClient(connection).Signers()
	for _, signer := range signers {
		public, err := ssh.ParsePublicKey(signer.PublicKey().Marshal())
		if err != nil {
			continue
		}
		k.agent = append(k.agent, identity{
			name:    "the agent's " + ssh.FingerprintSHA256(public),
			public:  public,
			private: func() (ssh.Signer, error) { return signer, nil },
			inAgent: true,
		})
	}
}

// agentSocket returns the path that IdentityAgent or the environment gives.
func (h *hop) agentSocket() string {
	switch setting := h.value("identityagent"); {
	case setting == "" || setting == "SSH_AUTH_SOCK":
		return os.Getenv("SSH_AUTH_SOCK")
	case strings.HasPrefix(setting, "$") && !strings.HasPrefix(setting, "${"):
		return os.Getenv(setting[1:])
	default:
		return h.expandPath(setting)
	}
}
