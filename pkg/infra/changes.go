package infra

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
)

// groupSize is how many servers a placement group holds. Additions leave one place free, for a replacement.
const groupSize = 10

// Changes are what it takes to turn the servers into those of the file, in this order.
type Changes struct {
	// Discard has servers that never joined, and are not wanted any more.
	Discard []Removal
	// Finish has wanted servers that an earlier run has created, and not yet made ready.
	Finish Servers
	Add    []NewServer
	// Remove has servers that nothing replaces, or whose replacement is there already.
	Remove  []Removal
	Replace []Replacement
	// EmptyGroups are the placement groups that have no server after all that.
	EmptyGroups []*hetzner.Group
}

// NewServer is one to create.
type NewServer struct {
	Name, Location string
	// Group is the name of its placement group, which may have to be created too.
	Group string
	Pool  clusterfile.ServerPool
}

// Removal is a server that has to go, and why.
type Removal struct {
	Server
	Why string
}

// Replacement is a server that goes once a new one has joined.
type Replacement struct {
	Old Removal
	New NewServer
}

// NewServers returns all that are created, the replacements included.
func (c Changes) NewServers() []NewServer {
	all := slices.Clone(c.Add)
	for _, replacement := range c.Replace {
		all = append(all, replacement.New)
	}
	return all
}

// Removals returns all that are deleted, the replaced ones included.
func (c Changes) Removals() []Removal {
	all := slices.Concat(c.Discard, c.Remove)
	for _, replacement := range c.Replace {
		all = append(all, replacement.Old)
	}
	return all
}

// Compare works out the changes. It goes by labels and names alone, so that a rerun makes the same choices.
func (s *State) Compare(file *clusterfile.Hetzner) Changes {
	var changes Changes
	pools := file.Pools()
	for _, server := range s.Servers {
		if !slices.ContainsFunc(pools, func(pool clusterfile.ServerPool) bool { return pool.Name == server.Pool() }) {
			changes.remove(Removal{server, "its pool is not in the file"})
		}
	}
	for _, pool := range pools {
		changes.comparePool(pool, s.Servers.Where(func(server Server) bool { return server.Pool() == pool.Name }))
	}
	s.place(&changes)
	return changes
}

func (c *Changes) remove(removal Removal) {
	if removal.IsNew() {
		c.Discard = append(c.Discard, removal)
	} else {
		c.Remove = append(c.Remove, removal)
	}
}

func (c *Changes) comparePool(pool clusterfile.ServerPool, servers Servers) {
	// vacancies has the location of each server that the pool lacks.
	var vacancies []string
	for i := range pool.Count {
		vacancies = append(vacancies, pool.Locations[i%len(pool.Locations)])
	}
	// Those that may have joined come first, so that a new server never takes a member's place.
	members := servers.Where(func(s Server) bool { return !s.IsNew() })
	var unwanted []Removal
	for _, server := range slices.Concat(members, servers.Where(Server.IsNew)) {
		vacancy := slices.Index(vacancies, server.Location)
		switch why := differences(server, pool); {
		case server.IsLeaving():
			c.remove(Removal{server, "its removal has begun"})
		case why == "" && vacancy >= 0:
			vacancies = slices.Delete(vacancies, vacancy, vacancy+1)
			if server.IsNew() {
				c.Finish = append(c.Finish, server)
			}
		case server.IsNew():
			c.remove(Removal{server, "it never joined, and the file has no place for it"})
		default:
			unwanted = append(unwanted, Removal{server, whyUnwanted(why, pool)})
		}
	}

	surplus := max(len(unwanted)-len(vacancies), 0)
	c.Remove = append(c.Remove, unwanted[:surplus]...)
	for i, location := range vacancies {
		created := NewServer{Location: location, Pool: pool}
		if surplus+i < len(unwanted) {
			c.Replace = append(c.Replace, Replacement{Old: unwanted[surplus+i], New: created})
		} else {
			c.Add = append(c.Add, created)
		}
	}
}

// differences says in what a server is not as its pool should be, and is empty if it is.
func differences(server Server, pool clusterfile.ServerPool) string {
	var found []string
	if server.Type != pool.ServerType {
		found = append(found, fmt.Sprintf("its type is %s, not %s", server.Type, pool.ServerType))
	}
	if image := server.Labels[imageLabel]; image != pool.Image {
		found = append(found, fmt.Sprintf("its image is %s, not %s", image, pool.Image))
	}
	if !slices.Contains(pool.Locations, server.Location) {
		found = append(found, fmt.Sprintf("it is in %s, not in %s", server.Location, strings.Join(pool.Locations, " or ")))
	}
	return strings.Join(found, ", and ")
}

func whyUnwanted(differences string, pool clusterfile.ServerPool) string {
	switch {
	case differences != "":
		return differences
	case len(pool.Locations) > 1:
		return fmt.Sprintf("its pool has a count of %d, spread over %s", pool.Count, strings.Join(pool.Locations, ", "))
	default:
		return fmt.Sprintf("its pool has a count of %d", pool.Count)
	}
}

// place gives each new server its name and its placement group, and finds the groups that end up empty.
func (s *State) place(changes *Changes) {
	// A name is not used again within a run, so that each step of its plan is about one server.
	taken := map[string]bool{}
	for _, server := range s.Servers {
		taken[server.Name] = true
	}
	members := map[string]int{}
	for _, group := range s.Groups {
		members[group.Name] = len(group.Servers)
	}
	enter := func(server *NewServer, most int) {
		server.Name = s.lowest(server.Pool.Name, func(name string) bool { return !taken[name] })
		server.Group = s.lowest(server.Pool.Name, func(name string) bool { return members[name] < most })
		taken[server.Name] = true
		members[server.Group]++
	}
	leave := func(removals ...Removal) {
		for _, group := range s.Groups {
			for _, removal := range removals {
				if slices.Contains(group.Servers, removal.ID) {
					members[group.Name]--
				}
			}
		}
	}

	for i := range changes.Add {
		enter(&changes.Add[i], groupSize-1)
	}
	leave(slices.Concat(changes.Discard, changes.Remove)...)
	for i := range changes.Replace {
		enter(&changes.Replace[i].New, groupSize)
		leave(changes.Replace[i].Old)
	}
	changes.EmptyGroups = slices.DeleteFunc(slices.Clone(s.Groups), func(group *hetzner.Group) bool { return members[group.Name] > 0 })
}

// lowest returns the first name of the form CLUSTER-POOL-N that will do.
func (s *State) lowest(pool string, willDo func(name string) bool) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s-%s-%d", s.Cluster, pool, n); willDo(name) {
			return name
		}
	}
}
