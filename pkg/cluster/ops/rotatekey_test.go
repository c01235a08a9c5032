package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/encryption"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

func firstConfig(secret string) encryption.Config {
	keys := []encryption.Key{{Provider: encryption.Secretbox, Name: "key1", Secret: secret}, {Provider: encryption.Identity}}
	return encryption.Config{Groups: []encryption.Group{{Resources: []string{"secrets"}, Keys: keys}}}
}

func (s *scene) rotationState() rotationState {
	seen := rotationState{State: s.state(), now: time.Now()}
	for _, h := range seen.Hosts.JoinedControlPlanes() {
		seen.copies = append(seen.copies, encryption.Copy{Host: h.String(), Config: firstConfig("old"), Ready: true})
	}
	return seen
}

func TestWhatStopsARotation(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"a control plane is off":        {func(s *scene) { s.off("cp2") }, "error Unreachable"},
		"a control plane is not listed": {func(s *scene) { s.hosts = slices.Delete(s.hosts, 1, 2) }, "error UnlistedControlPlane"},
		"a member has no Node yet": {
			func(s *scene) {
				s.answers.EtcdMembers = append(s.answers.EtcdMembers, etcd.Member{ID: "4", Learner: true})
			}, "error UnlistedControlPlane",
		},
		"a member is down": {func(s *scene) { s.answers.EtcdMembers[1].Healthy = false }, "error EtcdUnhealthy"},
		"etcd is full":     {func(s *scene) { s.alarm(etcd.NoSpace) }, "error EtcdFull"},
		"the API is down":  {func(s *scene) { s.withoutAPI() }, "error APIDown"},
	} {
		s := threeMembers(t)
		c.change(s)
		equal(t, name, outline(planRotateKey(&cluster.Session{}, s.spec, s.rotationState())), c.want)
	}
}

func TestWhereARotationGoesOn(t *testing.T) {
	const (
		all     = "update cp1, update cp2, update cp3"
		rewrite = ", update EncryptionKey, verify EncryptionKey, "
	)
	key := encryption.Key{Provider: encryption.Secretbox, Name: "key2", Secret: "new"}
	at := func(stages ...encryption.Stage) func(*rotationState) {
		return func(seen *rotationState) {
			for i, stage := range stages {
				seen.copies[i].Config = seen.copies[i].Config.At(stage, key)
			}
		}
	}
	stale := func(seen *rotationState) { seen.copies[2].Stale = true }
	notReady := func(seen *rotationState) { seen.copies[2].Ready = false }
	added, promoted, finished := encryption.Added, encryption.Promoted, encryption.Finished
	for name, c := range map[string]struct {
		changes []func(*rotationState)
		want    string
	}{
		"at the start":          {nil, all + ", " + all + rewrite + all},
		"after the last one":    {steps(at(finished, finished, finished)), all + ", " + all + rewrite + all},
		"in the second stage":   {steps(at(promoted, added, added)), "update cp2, update cp3" + rewrite + all},
		"before its last start": {steps(at(finished, finished, finished), stale), "update cp3"},
		"with one starting":     {steps(at(finished, promoted, finished), notReady), "wait cp3, update cp2"},
		"with one hanging":      {steps(at(promoted, added, promoted), stale, notReady), "update cp3, update cp2" + rewrite + "update cp3, update cp1, update cp2"},
		"two stages apart":      {steps(at(finished, added, promoted)), "error KeysDiffer"},
		"edited by hand":        {steps(stale), "error KeysDiffer"},
		"with another key1":     {steps(func(seen *rotationState) { seen.copies[1].Config = firstConfig("other") }), "error KeysDiffer"},
		"with a key lost": {
			steps(func(seen *rotationState) { seen.stored = encryption.Stored{{Head: "k8s:enc:aescbc:v1:lost:"}} }), "error MissingKey",
		},
	} {
		s := threeMembers(t)
		seen := s.off("w1").rotationState()
		for _, change := range c.changes {
			change(&seen)
		}
		equal(t, name, outline(planRotateKey(&cluster.Session{}, s.spec, seen)), c.want)
	}
}

func steps(changes ...func(*rotationState)) []func(*rotationState) { return changes }

var errKilled = errors.New("killed")

// keyModel is API servers and the keys of some Secrets. The real plan drives it, through the scripts that it sends.
type keyModel struct {
	t       *rapid.T
	servers map[string]*modelServer
	names   []string
	secrets [4]encryption.Key
	// written has every key that has ever encrypted a Secret.
	written map[encryption.Key]bool
	// life is the number of moments until the run is killed.
	life int
}

type modelServer struct {
	remote.Conn
	model        *keyModel
	file, loaded encryption.Config
}

func (m *keyModel) Dial(_ context.Context, target remote.Target) (remote.Conn, error) {
	return m.servers[target.Address], nil
}

var textOfConfig = regexp.MustCompile(`(?m)^text='([^']*)'`)

// Run takes a lock, or writes the file and then restarts the API server.
func (s *modelServer) Run(_ context.Context, script remote.Script) (_ string, err error) {
	if script.OnReady != nil {
		script.OnReady()
		_, err := io.Copy(io.Discard, script.Input)
		return "", err
	}
	if s.file, err = encryption.Parse([]byte(textOfConfig.FindStringSubmatch(script.Text)[1])); err != nil {
		return "", err
	}
	if err := s.model.moment(); err != nil {
		return "", err
	}
	s.loaded = s.file
	return "", s.model.moment()
}

func (m *keyModel) anyServer() *modelServer {
	return m.servers[rapid.SampledFrom(m.names).Draw(m.t, "server")]
}

func (m *keyModel) write(secret int) {
	m.secrets[secret] = m.anyServer().loaded.Groups[0].Keys[0]
	m.written[m.secrets[secret]] = true
}

// moment is a point between two changes. There a client may write, a host may reboot, and the run may be killed.
func (m *keyModel) moment() error {
	switch rapid.IntRange(0, 2).Draw(m.t, "event") {
	case 0:
		m.write(rapid.IntRange(0, len(m.secrets)-1).Draw(m.t, "secret"))
	case 1:
		rebooted := m.anyServer()
		rebooted.loaded = rebooted.file
	}
	for name, server := range m.servers {
		for _, key := range m.secrets {
			if !slices.Contains(server.loaded.Groups[0].Keys, key) || !slices.Contains(server.file.Groups[0].Keys, key) {
				m.t.Fatalf("%s cannot read a Secret with %s: it has loaded %v, and its file has %v", name, key, server.loaded, server.file)
			}
		}
	}
	if m.life--; m.life == 0 {
		return errKilled
	}
	return nil
}

// join adds a control plane with the file of any other.
func (m *keyModel) join(file encryption.Config) {
	name := fmt.Sprint("cp", len(m.names)+1)
	m.names = append(m.names, name)
	m.servers[name] = &modelServer{model: m, file: file, loaded: file}
}

func (m *keyModel) copies() (copies encryption.Copies) {
	for _, name := range m.names {
		server := m.servers[name]
		copies = append(copies, encryption.Copy{Host: name, Config: server.file, Stale: server.loaded.Text() != server.file.Text(), Ready: true})
	}
	return copies
}

// run leaves out the proof, so the order of the plan alone has to keep the Secrets readable.
func (m *keyModel) run(p *plan.Plan) (err error) {
	for task := range p.Tasks() {
		switch {
		case err != nil || task.Action == plan.Verify:
		case task.Target.Kind == "Host":
			err = task.Do(m.t.Context())
		default:
			for i := 0; i < len(m.secrets) && err == nil; i++ {
				m.write(i)
				err = m.moment()
			}
		}
	}
	return err
}

func TestEveryAPIServerReadsEverySecretWhereverARotationIsKilled(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := &keyModel{t: rt, servers: map[string]*modelServer{}, written: map[encryption.Key]bool{}}
		for range rapid.IntRange(1, 3).Draw(rt, "control planes") {
			m.join(firstConfig("old"))
		}
		for i := range m.secrets {
			m.write(i)
		}
		for finished := false; !finished; finished = m.copies().CheckSettled() == nil {
			if len(m.names) < 5 && rapid.IntRange(0, 3).Draw(rt, "join") == 0 {
				m.join(m.anyServer().file)
			}
			s := newScene(t, m.names...).joined(m.names...)
			p, err := planRotateKey(&cluster.Session{Connections: host.NewConnections(m)}, s.spec, rotationState{State: s.state(), copies: m.copies()})
			if err != nil {
				rt.Fatal(err)
			}
			// The rewrite is the longest step, and a run has to get past it some time.
			m.life = rapid.IntRange(1, 3*len(m.secrets)).Draw(rt, "life")
			if err := m.run(p); err != nil && !errors.Is(err, errKilled) {
				rt.Fatal(err)
			}
		}
		for name, server := range m.servers {
			if text := server.loaded.Text(); strings.Contains(text, "key1") || len(m.written) != 2 {
				rt.Fatalf("after writes with %v, %s has\n%s", m.written, name, text)
			}
		}
	})
}
