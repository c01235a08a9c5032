package settings

import (
	"os"
	"strings"
	"unicode"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Logins has USER:PASSWORD by the name of its variable.
type Logins map[string]string

// LoginsFromEnv returns those that the environment has for an Egress. Its errors never repeat a value.
func LoginsFromEnv(egress host.Egress) (Logins, error) {
	logins := Logins{}
	for _, name := range egress.LoginVariables() {
		login := strings.TrimRight(os.Getenv(name), "\r\n")
		if login == "" {
			continue
		}
		if strings.Index(login, ":") < 1 || strings.ContainsFunc(login, unicode.IsControl) {
			return nil, plan.Failf(reason.NoLogin, "the variable %s is not USER:PASSWORD on one line", name).Thenf("set it so")
		}
		logins[name] = login
	}
	return logins, nil
}

// Into returns the Egress with these logins. One that is missing comes from the first of the hosts that has it.
func (l Logins) Into(egress host.Egress, onHosts ...host.Egress) (host.Egress, error) {
	egress.Logins = map[string]string{}
	for _, name := range egress.LoginVariables() {
		login := l[name]
		for _, there := range onHosts {
			if login == "" {
				login = there.Logins[name]
			}
		}
		if login == "" {
			return egress, plan.Failf(reason.NoLogin, "the variable %s is not set, and no host of this run has that login", name).Thenf("set it to USER:PASSWORD")
		}
		egress.Logins[name] = login
	}
	return egress, nil
}
