package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// authenticator picks the ways to log in, one after the other, as ssh_config allows.
type authenticator struct {
	dialer *Dialer
	hop    *hop
	keys   *keyring
	said   *narrator
	// identities are all that can be offered, and untried those that are left for this step of the login.
	identities, untried []identity

	// steps counts the methods that have succeeded, where the host wants several.
	steps int
	// prompts counts the uses of each method that asks the user.
	prompts map[string]int
	// offered names the keys, for messages.
	offered []string
	// password is the last one that was sent.
	password string
	// badKey is why a key that the host would accept could not sign.
	badKey error
	// sshCould is set once there is something that only the user's ssh can try.
	sshCould *needsSSH
}

// errNoMethod ends a login in which everything has been tried.
var errNoMethod = errors.New("permission denied")

// next returns the method to try now.
func (a *authenticator) next(ctx context.Context, state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if len(state.PartialSuccessMethods) > a.steps {
		a.steps = len(state.PartialSuccessMethods)
		a.untried = a.identities
		a.offered = nil
	}
	const sshOrder = "gssapi-with-mic,hostbased,publickey,keyboard-interactive,password"
	for name := range strings.SplitSeq(cmp.Or(a.hop.value("preferredauthentications"), sshOrder), ",") {
		if !slices.Contains(state.AllowedMethods, name) {
			continue
		}
		if method := a.method(ctx, name); method != nil {
			return method, nil
		}
	}
	return nil, fmt.Errorf("%w; the host takes %s", errNoMethod, strings.Join(state.AllowedMethods, ", "))
}

// method returns the next try with the named method, or nil if there is none.
func (a *authenticator) method(ctx context.Context, name string) ssh.AuthMethod {
	switch {
	case name == "gssapi-with-mic" && a.hop.on("gssapiauthentication"):
		a.leaveToSSH(&needsSSH{why: "the host takes Kerberos"})
	case name == "hostbased" && a.hop.on("hostbasedauthentication"):
		a.leaveToSSH(&needsSSH{why: "the host takes host-based logins"})
	case name == "publickey" && !a.hop.off("pubkeyauthentication"):
		return a.nextKey()
	case name == "keyboard-interactive" && !a.hop.off("kbdinteractiveauthentication") && a.mayPrompt(name):
		return ssh.KeyboardInteractive(func(title, instruction string, questions []string, _ []bool) ([]string, error) {
			return a.answer(ctx, title+"\n"+instruction+"\n", questions)
		})
	case name == "password" && !a.hop.off("passwordauthentication") && a.mayPrompt(name):
		return ssh.PasswordCallback(func() (string, error) { return a.askPassword(ctx, "Password of "+a.hop.String()) })
	}
	return nil
}

func (a *authenticator) leaveToSSH(need *needsSSH) { a.sshCould = cmp.Or(a.sshCould, need) }

// nextKey offers one key at a time, so that one which cannot sign does not stop the rest.
func (a *authenticator) nextKey() ssh.AuthMethod {
	for len(a.untried) > 0 {
		key := a.untried[0]
		a.untried = a.untried[1:]
		if key.public == nil {
			signer, err := key.private()
			if err != nil {
				a.cannotSign(key, err)
				continue
			}
			key.public = signer.PublicKey()
		}
		algorithms := a.hop.signatureAlgorithms(key.public)
		if len(algorithms) == 0 || a.hop.tooShort(key.public) {
			a.keys.passOver(key.name, errors.New("PubkeyAcceptedAlgorithms or RequiredRSASize rules it out"))
			continue
		}
		a.offered = append(a.offered, key.name)
		return ssh.PublicKeys(offer{key, algorithms, a.cannotSign})
	}
	return nil
}

func (a *authenticator) cannotSign(key identity, err error) {
	if need, ok := errors.AsType[*needsSSH](err); ok {
		a.leaveToSSH(need)
		return
	}
	// A key that was added with ssh-add -h signs only for ssh, which proves to the agent where it is going.
	if key.inAgent {
		a.leaveToSSH(&needsSSH{why: "the agent does not sign for other programs"})
	}
	a.badKey = plan.Failf(reason.BadKey, "sign with the key %s: %w", key.name, err).
		Thenf("%s, or add the key to the agent with ssh-add", plan.RunAgain)
}

// mayPrompt reports whether a method that asks the user gets another try, and counts it.
// It gets none while ssh could get in without a question.
func (a *authenticator) mayPrompt(method string) bool {
	if a.dialer.asksWithProgram(a.hop) {
		a.leaveToSSH(&needsSSH{why: whyAskpass})
	}
	if a.sshCould != nil || a.hop.on("batchmode") || a.prompts[method] >= a.hop.passwordPrompts() {
		return false
	}
	// Without a terminal, one try is left for a host that asks nothing, or only waits for a push message.
	if !a.dialer.canAsk(a.hop) || a.dialer.noPasswords.Load() {
		if method == "password" || a.prompts[method] > 0 {
			return false
		}
	}
	a.prompts[method]++
	return true
}

// answer puts the host's questions to the user.
func (a *authenticator) answer(ctx context.Context, instruction string, questions []string) ([]string, error) {
	_, _ = io.WriteString(a.said, instruction)
	answers := make([]string, len(questions))
	for i, question := range questions {
		if !a.dialer.canAsk(a.hop) {
			return nil, errNoMethod
		}
		ask := a.ask
		if strings.EqualFold(strings.TrimRight(question, ": "), "password") {
			ask = a.askPassword
		}
		var err error
		answers[i], err = ask(ctx, fmt.Sprintf("(%s) %s", a.hop, strings.TrimRight(question, ": ")))
		if err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// askPassword returns the password that worked on this host before it restarted, or else asks.
// An empty answer stops the questions for all hosts, since a wrong key is wrong for each of them.
func (a *authenticator) askPassword(ctx context.Context, question string) (string, error) {
	d := a.dialer
	if earlier, found := d.passwords.LoadAndDelete(a.hop.id()); found {
		a.password = earlier.(string)
		return a.password, nil
	}
	d.asking.Lock()
	defer d.asking.Unlock()
	if d.noPasswords.Load() {
		return "", errNoMethod
	}
	a.explain()
	password, err := d.Terminal.AskSecret(ctx, question+" (empty to skip all hosts)")
	if err != nil || password == "" {
		d.noPasswords.Store(true)
		return "", errNoMethod
	}
	a.password = password
	return password, nil
}

func (a *authenticator) ask(ctx context.Context, question string) (string, error) {
	a.dialer.asking.Lock()
	defer a.dialer.asking.Unlock()
	a.explain()
	return a.dialer.Terminal.AskSecret(ctx, question)
}

// explain says why a question follows.
func (a *authenticator) explain() {
	a.said.show()
	firstQuestion := a.prompts["password"]+a.prompts["keyboard-interactive"] == 1
	switch {
	case a.password != "" && a.steps == 0 && !firstQuestion:
		a.dialer.Terminal.Note(fmt.Sprintf("%s refused that password.", a.hop))
	case len(a.offered) > 0 && firstQuestion:
		a.dialer.Terminal.Note(fmt.Sprintf("%s refused the key (%s).", a.hop, a.summary()))
	}
}

// summary says which keys were offered, and which were not.
func (a *authenticator) summary() string {
	return "offered " + cmp.Or(plan.Listed(a.offered, ", "), "no key") + strings.Join(a.keys.passedOver, "")
}

// refusal returns the error of a login that has failed.
func (a *authenticator) refusal(cause error) error {
	if a.badKey != nil {
		return a.badKey
	}
	text := strings.TrimPrefix(cause.Error(), "ssh: handshake failed: ")
	return loginRefused(a.hop, fmt.Sprintf(": %s (%s)%s", text, a.summary(), plan.LastLines(a.said.String())))
}

func loginRefused(h *hop, detail string) error {
	return plan.Failf(reason.LoginRefused, "log in as %s%s", h, detail).
		Thenf("check the user and the key, with --ssh-user and --ssh-key or in the file")
}

// offer is an identity as the library wants it.
type offer struct {
	identity
	algorithms []string
	failed     func(identity, error)
}

func (o offer) PublicKey() ssh.PublicKey { return o.public }
func (o offer) Algorithms() []string     { return o.algorithms }

func (o offer) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return o.SignWithAlgorithm(random, data, o.algorithms[0])
}

func (o offer) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	var signature *ssh.Signature
	signer, err := o.private()
	if err == nil {
		signature, err = signer.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm)
	}
	if err != nil {
		o.failed(o.identity, err)
	}
	return signature, err
}
