package infra_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
)

func drawFile(t *rapid.T) *clusterfile.Hetzner {
	serverType, location := rapid.SampledFrom([]string{"cx23", "cx33"}), rapid.SampledFrom([]string{"nbg1", "fsn1", "hel1"})
	file := &clusterfile.Hetzner{Location: location.Draw(t, "location"), Image: clusterfile.DefaultImage, ControlPlanes: clusterfile.ControlPlanes{
		Count:      new(rapid.IntRange(1, 5).Draw(t, "count")),
		ServerType: serverType.Draw(t, "type"),
		Locations:  rapid.SliceOfN(location, 0, 3).Draw(t, "locations"),
	}}
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"web", "db"}), 0, 2, rapid.ID).Draw(t, "pools") {
		file.Workers = append(file.Workers, clusterfile.WorkerPool{Name: name, Count: new(rapid.IntRange(0, 22).Draw(t, "count")), ServerType: serverType.Draw(t, "type")})
	}
	return file
}

// model makes changes to a state as Hetzner would, and refuses what it would.
type model struct {
	*infra.State
	t      *rapid.T
	lastID int64
}

func (m *model) create(wanted infra.NewServer) {
	if _, taken := m.Servers.Named(wanted.Name); taken {
		m.t.Fatalf("%s exists", wanted.Name)
	}
	m.lastID++
	labels := map[string]string{"kubectl-machines.dev/pool": wanted.Pool.Name, "kubectl-machines.dev/image": wanted.Pool.Image}
	server := &hetzner.Server{Resource: hetzner.Resource{ID: m.lastID, Name: wanted.Name, Labels: labels}, Type: wanted.Pool.ServerType, Location: wanted.Location}
	m.Servers = append(m.Servers, infra.Server{Server: server})
	isItsGroup := func(group *hetzner.Group) bool { return group.Name == wanted.Group }
	if !slices.ContainsFunc(m.Groups, isItsGroup) {
		m.Groups = append(m.Groups, &hetzner.Group{Resource: hetzner.Resource{Name: wanted.Group}})
	}
	group := m.Groups[slices.IndexFunc(m.Groups, isItsGroup)]
	group.Servers = append(group.Servers, m.lastID)
	if len(group.Servers) > 10 {
		m.t.Fatalf("the placement group %s is over its limit", group.Name)
	}
}

func (m *model) remove(gone infra.Removal) {
	m.Servers = m.Servers.Where(func(server infra.Server) bool { return server.ID != gone.ID })
	for _, group := range m.Groups {
		group.Servers = slices.DeleteFunc(group.Servers, func(id int64) bool { return id == gone.ID })
	}
}

// steps returns the writes of an apply, in their order.
func (m *model) steps(file *clusterfile.Hetzner) (steps []func()) {
	changes := m.Compare(file)
	for _, server := range changes.Add {
		steps = append(steps, func() { m.create(server) })
	}
	for _, removal := range changes.Remove {
		steps = append(steps, func() { m.remove(removal) })
	}
	for _, replacement := range changes.Replace {
		steps = append(steps, func() { m.create(replacement.New) }, func() { m.remove(replacement.Old) })
	}
	for _, empty := range changes.EmptyGroups {
		steps = append(steps, func() {
			if len(empty.Servers) > 0 {
				m.t.Fatalf("the placement group %s is not empty", empty.Name)
			}
			m.Groups = slices.DeleteFunc(m.Groups, func(group *hetzner.Group) bool { return group == empty })
		})
	}
	return steps
}

func (m *model) count(pool string) int {
	return len(m.Servers.Where(func(server infra.Server) bool { return server.Pool() == pool }))
}

func TestAnyChangeEndsAtTheFileThroughAnyKills(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{State: &infra.State{Cluster: "prod"}, t: t}
		for range 3 {
			file := drawFile(t)
			before := map[string]int{}
			for _, pool := range file.Pools() {
				before[pool.Name] = m.count(pool.Name)
			}
			for steps := m.steps(file); len(steps) > 0; steps = m.steps(file) {
				for _, step := range steps[:rapid.IntRange(1, len(steps)).Draw(t, "steps before the kill")] {
					step()
					for _, pool := range file.Pools() {
						now := m.count(pool.Name)
						if now < min(before[pool.Name], pool.Count) || now > max(before[pool.Name], pool.Count+1) {
							t.Fatalf("the pool %s has %d servers, on its way from %d to %d", pool.Name, now, before[pool.Name], pool.Count)
						}
					}
				}
			}
			var got, want []string
			for _, server := range m.Servers {
				got = append(got, fmt.Sprint(server.Pool(), server.Type, server.Location))
			}
			for _, pool := range file.Pools() {
				for i := range pool.Count {
					want = append(want, fmt.Sprint(pool.Name, pool.ServerType, pool.Locations[i%len(pool.Locations)]))
				}
			}
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
