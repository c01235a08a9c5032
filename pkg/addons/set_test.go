package addons_test

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestSetIsReadAsAFileIs(t *testing.T) {
	c := newCluster(t)
	const pools = `pools=[{name: a, serverType: cx33, max: 2, image: 161547269, labels: {y: 1.10, on: no}, ` +
		`<<: {serverType: cx23, location: fsn1}}]`
	args := append(c.pools(small), sets("cluster-autoscaler", pools, "env={LEVEL: 010}")...)
	// The fake has no image of that ID, and the refusal shows how the ID was read.
	c.install("", args...).Exits(1).Says("161547269")

	c.install("", append(args, sets("cluster-autoscaler", strings.Replace(pools, "161547269", "1", 1))...)...).Exits(0)
	testenv.Contains(t, c.text(autoscaler), "--nodes=0:2:cx33:fsn1:prod-a", `"010"`)
	testenv.Contains(t, c.secret("cluster-autoscaler-pools", "config"), "on=no", "y=1.10")
}
