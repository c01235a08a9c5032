package ops

import (
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
)

// checkAdminKeys keeps the user from revoking the last key that lets them in.
func (a *apply) checkAdminKeys() {
	keys := a.spec.Keys
	if keys == nil {
		return
	}
	for _, h := range a.state.Hosts {
		if slices.ContainsFunc(h.Facts.AdminKeys, func(key string) bool { return slices.Contains(keys.Own, key) }) {
			a.findings.AddProblem(h, keys.CheckAdmitsUser())
		}
	}
}

// addAdminKeys adds what makes a server's administrators those of the file.
func (a *apply) addAdminKeys(s *sequence, h *cluster.Host) {
	if a.spec.Keys == nil {
		return
	}
	wanted := a.spec.Keys.All()
	var details []string
	for _, key := range wanted {
		if !slices.Contains(h.Facts.AdminKeys, key) {
			details = append(details, "authorize the key "+infra.Fingerprint(key))
		}
	}
	for _, key := range h.Facts.AdminKeys {
		if !slices.Contains(wanted, key) {
			details = append(details, "revoke the key "+infra.Fingerprint(key))
		}
	}
	if len(details) > 0 {
		s.add(a.run(h, host.Authorize(wanted)), details...)
	}
}
