package hetzner

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Availability tells whether servers of a type can be ordered in a location.
type Availability string

// The availabilities, from worst to best.
const (
	// Unknown is a misspelt type, or one that Hetzner has dropped from its list after retiring it.
	Unknown Availability = "Unknown"
	// NotOffered is a type that exists only in other locations.
	NotOffered Availability = "NotOffered"
	// Retired is a type that can no longer be ordered. Its servers keep running.
	Retired Availability = "Retired"
	// Retiring is a type that can be ordered until a date that Hetzner has announced.
	Retiring Availability = "Retiring"
	// SoldOut is a temporary shortage.
	SoldOut Availability = "SoldOut"
	// OnSale is a type that can be ordered.
	OnSale Availability = "OnSale"
)

// Offer is what Hetzner says of one server type in one location.
type Offer struct {
	// ServerType and Location are as they were asked for. An empty Location stands for any.
	ServerType, Location string
	Availability         Availability
	// Architecture is x86 or arm. An Unknown type has that of its family, such as cx, or else none.
	Architecture string
	// Retirement is the end of sales of a Retired or Retiring type.
	Retirement time.Time
	// Similar are other types of the same architecture that are on sale there, the closest first.
	Similar []string
}

// OffSale reports whether no server can be ordered, however long one waits.
func (o Offer) OffSale() bool {
	return o.Availability == Unknown || o.Availability == NotOffered || o.Availability == Retired
}

// String describes the offer in a sentence.
func (o Offer) String() string {
	where, date := cmp.Or(o.Location, "any location"), o.Retirement.UTC().Format(time.DateOnly)
	offSale := fmt.Sprintf("server type %s is not on sale in %s", o.ServerType, where)
	switch o.Availability {
	case Unknown:
		return offSale + ": Hetzner lists no such type, so it is misspelt or retired"
	case NotOffered:
		return offSale + ": Hetzner does not offer it there"
	case Retired:
		return offSale + ": it was retired on " + date
	case Retiring:
		return fmt.Sprintf("server type %s will be retired%s on %s", o.ServerType, o.in(), date)
	case SoldOut:
		return fmt.Sprintf("server type %s is sold out%s for now", o.ServerType, o.in())
	default:
		return fmt.Sprintf("server type %s is on sale%s", o.ServerType, o.in())
	}
}

func (o Offer) in() string {
	if o.Location == "" {
		return ""
	}
	return " in " + o.Location
}

// Err returns a problem if the type is off sale, and nil otherwise.
func (o Offer) Err() error {
	if !o.OffSale() {
		return nil
	}
	problem := plan.Failf(reason.ServerTypeUnavailable, "%s", o)
	if len(o.Similar) == 0 {
		return problem.Thenf("check the type and the location with `hcloud server-type list`: nothing similar is on sale there")
	}
	return problem.Thenf("choose one of %s", strings.Join(o.Similar, ", "))
}

// Warning describes a type that is not simply on sale, with the similar types. It is empty for one that is.
func (o Offer) Warning() string {
	switch {
	case o.Availability == OnSale:
		return ""
	case len(o.Similar) == 0:
		return o.String() + "; no similar type is on sale" + o.in()
	default:
		return fmt.Sprintf("%s; similar types on sale%s: %s", o, o.in(), strings.Join(o.Similar, ", "))
	}
}
