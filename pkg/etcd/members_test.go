package etcd_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// members has one member for each letter: h is healthy, d is down, and l is a healthy learner.
func members(letters string) (list etcd.Members) {
	for i, letter := range letters {
		name := fmt.Sprint("cp", i)
		list = append(list, etcd.Member{ID: name, Name: name, Healthy: letter != 'd', Learner: letter == 'l'})
	}
	return list
}

func reasonOf(err error) string {
	if err == nil {
		return ""
	}
	return plan.ReasonOf(err)
}

func TestQuorumAndTheRemovalOfTheFirstMember(t *testing.T) {
	for _, c := range []struct {
		members string
		quorum  bool
		refusal string
	}{
		{"h", true, reason.LastControlPlane},
		{"hl", true, reason.LastControlPlane},
		{"lh", true, ""},
		{"hh", true, ""},
		{"dh", false, reason.NoQuorum},
		{"dhl", false, reason.NoQuorum},
		{"hhh", true, ""},
		{"dhh", true, ""},
		{"hhd", true, reason.NoQuorum},
		{"ddh", false, reason.NoQuorum},
		{"hhhd", true, ""},
		{"ddhh", false, reason.NoQuorum},
		{"ddhhh", true, ""},
		{"hhhdd", true, reason.NoQuorum},
	} {
		list := members(c.members)
		testenv.Equal(t, "the quorum of "+c.members, list.HasQuorum(), c.quorum)
		testenv.Equal(t, "the removal from "+c.members, reasonOf(list.CheckRemoval(list[0])), c.refusal)
	}
}

func TestARemovalNeverCostsTheQuorum(t *testing.T) {
	// lead is how many more voters are healthy than down.
	lead := func(letters string) int { return strings.Count(letters, "h") - strings.Count(letters, "d") }
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.StringMatching("[hdl]{1,7}").Draw(t, "members")
		gone := rapid.IntRange(0, len(letters)-1).Draw(t, "gone")
		safe := lead(letters) > 0 && lead(letters[:gone]+letters[gone+1:]) > 0
		err := members(letters).CheckRemoval(members(letters)[gone])
		if safe != (err == nil) {
			t.Fatalf("%s without member %d: %v", letters, gone, err)
		}
	})
}
