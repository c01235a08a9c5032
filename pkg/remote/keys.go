package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// methods puts all keys in one list, since the library tries only the first list. Configured
// keys come first, because sshd hangs up after six.
func (l *login) methods(ctx context.Context) ([]ssh.AuthMethod, error) {
	var signers []ssh.Signer
	offer := func(signer ssh.Signer, name string) {
		if holding(signers, signer.PublicKey()) == nil {
			signers, l.offered = append(signers, signer), append(l.offered, name)
		}
	}
	inAgent := l.agentKeys(ctx)
	for i, path := range slices.Concat(l.hop.explicitKeys, l.hop.paths(l.hop.values["identityfile"]...)) {
		signer, err := l.keyIn(ctx, path, inAgent)
		switch {
		case err != nil && i < len(l.hop.explicitKeys):
			return nil, plan.Failf("BadKey", "the key %s: %w", path, err).Thenf("check the path, or add the key to the agent with ssh-add")
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			l.passedOver = append(l.passedOver, fmt.Sprintf("; passed over %s: %v", path, err))
		default:
			for _, file := range append(l.hop.paths(l.hop.values["certificatefile"]...), strings.TrimSuffix(path, ".pub")+"-cert.pub") {
				if certificate, ok := publicKeyIn(file).(*ssh.Certificate); ok {
					if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
						offer(certified, file)
					}
				}
			}
			offer(signer, path)
		}
	}
	if l.hop.value("identitiesonly") != "yes" {
		for _, signer := range inAgent {
			offer(signer, "the agent's "+ssh.FingerprintSHA256(signer.PublicKey()))
		}
	}
	methods := []ssh.AuthMethod{ssh.PublicKeys(signers...)}
	if !l.canAsk() {
		return methods, nil
	}
	return append(methods,
		ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) (answers []string, err error) {
			answers = make([]string, len(questions))
			for i := 0; i < len(questions) && err == nil; i++ {
				answers[i], err = l.askSecret(ctx, fmt.Sprintf("(%s) %s", l.hop, strings.TrimRight(questions[i], ": ")))
			}
			return answers, err
		}),
		ssh.PasswordCallback(func() (string, error) { return l.askSecret(ctx, "Password of "+l.hop.String()) }),
	), nil
}

func (l *login) askSecret(ctx context.Context, question string) (secret string, err error) {
	err = l.ask(func() error {
		secret, err = l.Terminal.AskSecret(ctx, question)
		return err
	})
	return secret, err
}

func (l *login) refused(err error) error {
	return plan.Failf("LoginRefused", "log in as %s: %s (offered %s%s)", l.hop, strings.TrimPrefix(err.Error(), "ssh: handshake failed: "),
		cmp.Or(plan.Listed(l.offered, ", "), "no key"), strings.Join(l.passedOver, "")).Thenf("check the user and the key, with --ssh-user and --ssh-key or in the file")
}

// agentKeys returns nothing if there is no agent.
func (l *login) agentKeys(ctx context.Context) []ssh.Signer {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if configured := l.hop.values["identityagent"]; len(configured) > 0 && configured[0] != "SSH_AUTH_SOCK" {
		socket = strings.Join(l.hop.paths(configured[0]), "")
	}
	signers, _ := l.agents.get(socket, func() (_ []ssh.Signer, err error) {
		var conn io.ReadWriteCloser
		if runtime.GOOS == "windows" {
			conn, err = os.OpenFile(cmp.Or(socket, `\\.\pipe\openssh-ssh-agent`), os.O_RDWR, 0)
		} else {
			conn, err = (&net.Dialer{}).DialContext(ctx, "unix", socket)
		}
		if err != nil {
			return nil, err
		}
		context.AfterFunc(l.life(), func() { _ = conn.Close() })
		return agent.NewClient(conn).Signers()
	})
	return signers
}

func holding(signers []ssh.Signer, key ssh.PublicKey) ssh.Signer {
	for _, signer := range signers {
		if key != nil && bytes.Equal(signer.PublicKey().Marshal(), key.Marshal()) {
			return signer
		}
	}
	return nil
}

func publicKeyIn(path string) ssh.PublicKey {
	data, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	return key
}

// keyIn returns the key that a file holds, or that it selects in the agent.
func (l *login) keyIn(ctx context.Context, path string, inAgent []ssh.Signer) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return signer, nil
	}
	public := cmp.Or(publicKeyIn(path), publicKeyIn(path+".pub"))
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked {
		public = cmp.Or(locked.PublicKey, public)
	}
	unlock := func() (ssh.Signer, error) {
		l.patience.Stop() // Another host's login may be the one that asks.
		defer l.patience.Reset(l.timeout())
		return l.unlocked.get(path, func() (ssh.Signer, error) {
			passphrase, err := l.askSecret(ctx, "Passphrase of "+path)
			if err != nil {
				return nil, err
			}
			return ssh.ParsePrivateKeyWithPassphrase(data, []byte(passphrase))
		})
	}
	switch signer := holding(inAgent, public); {
	case signer != nil:
		return signer, nil
	case !isLocked && public != nil:
		return nil, errors.New("the agent does not hold it")
	case !isLocked:
		return nil, err
	case !l.canAsk():
		return nil, errors.New("it has a passphrase, and there is no terminal to ask on")
	case public == nil:
		return unlock()
	default:
		return lockedKey{public, unlock}, nil
	}
}

// lockedKey asks for its passphrase only once a host would accept it.
type lockedKey struct {
	public ssh.PublicKey
	unlock func() (ssh.Signer, error)
}

func (k lockedKey) PublicKey() ssh.PublicKey { return k.public }

func (k lockedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

func (k lockedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := k.unlock()
	if err != nil {
		return nil, plan.Failf("BadKey", "unlock the key: %w", err).Thenf("%s, or add the key to the agent with ssh-add", plan.RunAgain)
	}
	return signer.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm)
}
