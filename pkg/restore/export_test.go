package restore

import "github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"

var (
	ParseFiles    = parseFiles
	ParseSurvivor = parseSurvivor
)

func (s Source) Bare() kubeadm.Bare { return s.bare() }
