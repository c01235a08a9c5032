package testenv

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

// Trial is a changing command in a fresh cluster, and the check that it has reached its end state.
type Trial struct {
	Env   *Env
	Args  []string
	Check func()
}

// MisrouteEachRequest runs a command again and again, and answers its first, second and each later request with a proxy's 404.
// A run that exits with 0 has to be at the end state, and so has the rerun of any other.
func MisrouteEachRequest(t *testing.T, newTrial func(*testing.T) Trial) {
	Slow(t)
	failures := 0
	for n, reached := int32(1), true; reached; n++ {
		t.Run(fmt.Sprint("request ", n), func(t *testing.T) {
			reached = false
			trial := newTrial(t)
			e := trial.Env
			var requests atomic.Int32
			e.Proxy.Reset()
			e.Proxy.Misroute(func(faultproxy.Request) bool { return requests.Add(1) == n })
			status := e.Apply(trial.Args...).Status
			reached = requests.Load() >= n
			e.Proxy.Reset()
			e.Delete(Lease()) // Its release may have been the request.
			if status != 0 {
				failures++
				e.Apply(trial.Args...).Exits(0)
			}
			trial.Check()
		})
	}
	if failures == 0 {
		t.Error("no run met a fault")
	}
}
