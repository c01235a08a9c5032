package hetzner_test

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
)

func connect(t *testing.T, token string) (*fakehetzner.Project, *hetzner.Project) {
	api := fakehetzner.New()
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	t.Setenv("HCLOUD_ENDPOINT", server.URL+"/v1")
	project, err := hetzner.NewCloud(time.Minute, func(string) {}).Project(hetzner.Token{Secret: token})
	testenv.Must(t, err)
	return api.Project("token"), project
}

func TestOffers(t *testing.T) {
	type fake = *fakehetzner.Project
	past, future := time.Date(2020, time.May, 1, 0, 0, 0, 0, time.UTC), time.Date(2999, time.May, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		name, serverType, location string
		prepare                    func(fake)
		want, says                 string
		offSale                    bool
	}{
		{name: "on sale", serverType: "cx23", location: "nbg1", want: "OnSale x86 [cx33]"},
		{name: "letter case", serverType: "CX23", location: "NBG1", want: "OnSale x86 [cx33]"},
		{name: "IDs", serverType: "2", location: "2", want: "OnSale x86 [cx33]"},
		{name: "ARM", serverType: "cax11", location: "nbg1", want: "OnSale arm []"},
		{name: "anywhere, with the smaller type last", serverType: "cx23", want: "OnSale x86 [cx33 cpx11]"},
		{
			name: "retired", serverType: "cx22", location: "nbg1",
			want: "Retired x86 [cx23 cx33]", says: "retired on 2026-01-01", offSale: true,
		},
		{
			name: "retired, though still marked available", serverType: "cx23", location: "nbg1",
			prepare: func(f fake) { f.Retire("cx23", past) },
			want:    "Retired x86 [cx33]", says: "retired on 2020-05-01", offSale: true,
		},
		{
			name: "retired elsewhere", serverType: "cx23", location: "nbg1",
			prepare: func(f fake) { f.Retire("cx23", past, "fsn1") },
			want:    "OnSale x86 [cx33]",
		},
		{
			name: "retiring", serverType: "cx23", location: "nbg1",
			prepare: func(f fake) { f.Retire("cx23", future) },
			want:    "Retiring x86 [cx33]", says: "will be retired in nbg1 on 2999-05-01; similar types on sale in nbg1: cx33",
		},
		{
			name: "sold out", serverType: "cx23", location: "nbg1",
			prepare: func(f fake) { f.SellOut("cx23", "nbg1") },
			want:    "SoldOut x86 [cx33]", says: "sold out in nbg1 for now",
		},
		{
			name: "no alternative is retiring or sold out", serverType: "cx22", location: "nbg1",
			prepare: func(f fake) { f.SellOut("cx23"); f.Retire("cx33", future) },
			want:    "Retired x86 []", says: "no similar type", offSale: true,
		},
		{
			name: "not offered", serverType: "cx23", location: "ash",
			want: "NotOffered x86 [cpx11]", says: "not on sale in ash", offSale: true,
		},
		{
			name: "no longer listed", serverType: "cx32", location: "nbg1",
			want: "Unknown x86 [cx33 cx23]", says: "misspelt or retired", offSale: true,
		},
		{
			name: "of no family", serverType: "large", location: "nbg1",
			want: "Unknown  [cax11 cx23 cx33]", says: "no such type", offSale: true,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			fake, project := connect(t, "token")
			if test.prepare != nil {
				test.prepare(fake)
			}
			offer, err := project.Offer(t.Context(), test.serverType, test.location)
			testenv.Must(t, err)
			testenv.Equal(t, "offer", fmt.Sprintf("%s %s %v", offer.Availability, offer.Architecture, offer.Similar), test.want)
			testenv.Equal(t, "is an error", offer.Err() != nil, test.offSale)
			testenv.Equal(t, "has a warning", offer.Warning() != "", test.says != "")
			testenv.Contains(t, offer.Warning(), test.says)
		})
	}
}

func TestAFailedReadIsNoOffer(t *testing.T) {
	_, project := connect(t, "wrong")
	_, err := project.Offer(t.Context(), "cx23", "nbg1")
	testenv.Equal(t, "reason", plan.ReasonOf(err), "TokenRejected")
}
