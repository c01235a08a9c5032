package hetzner

import (
	"context"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Token returns the project's token, without the white space around it.
func (p *Project) Token() string { return p.token }

// Verify returns an error unless Hetzner takes the token.
func (p *Project) Verify(ctx context.Context) error {
	_, err := listOnce(ctx, p, &p.serverTypes, "check the token", p.client.ServerType.All)
	return err
}

// find turns hcloud-go's nil with no error into a problem.
func find[T any](ctx context.Context, p *Project, kind, name string, get func(context.Context, string) (*T, *hcloud.Response, error)) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, p.patience)
	defer cancel()
	found, _, err := get(ctx, name)
	if err != nil {
		return nil, p.explain("look up the "+kind+" "+name, err)
	}
	if found == nil {
		return nil, plan.Failf(reason.NotInProject, "there is no %s %q in %s", kind, name, p).Thenf("see `hcloud %s list`", kind)
	}
	return found, nil
}

// Firewall looks up a firewall by name or ID.
func (p *Project) Firewall(ctx context.Context, name string) (*Firewall, error) {
	found, err := find(ctx, p, "firewall", name, p.client.Firewall.Get)
	if err != nil {
		return nil, err
	}
	return newFirewall(found), nil
}

// CheckSSHKey returns an error unless there is a key of that name or ID.
func (p *Project) CheckSSHKey(ctx context.Context, name string) error {
	_, err := find(ctx, p, "ssh-key", name, p.client.SSHKey.Get)
	return err
}

// ZoneOf returns the network zone of a location, or an error if there is no such location.
func (p *Project) ZoneOf(ctx context.Context, location string) (string, error) {
	found, err := find(ctx, p, "location", location, p.client.Location.Get)
	if err != nil {
		return "", err
	}
	return string(found.NetworkZone), nil
}

// ImageID looks for the image of a server type as the autoscaler does: by name or ID, then as a label selector for snapshots.
func (p *Project) ImageID(ctx context.Context, name, serverType string) (int64, error) {
	types, err := p.catalogue(ctx)
	found := types.find(serverType)
	if found == nil {
		return 0, err // Its Offer reports an unknown type.
	}
	architecture := found.Architecture
	image, err := find(ctx, p, "image", name+" for "+string(architecture), func(ctx context.Context, _ string) (*hcloud.Image, *hcloud.Response, error) {
		if !strings.Contains(name, "=") {
			if image, response, err := p.client.Image.GetForArchitecture(ctx, name, architecture); err != nil || (image != nil && image.Architecture == architecture) {
				return image, response, err
			}
		}
		snapshots, response, err := p.client.Image.List(ctx, hcloud.ImageListOpts{
			ListOpts: hcloud.ListOpts{LabelSelector: name}, Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}, Architecture: []hcloud.Architecture{architecture},
		})
		if len(snapshots) == 0 {
			return nil, response, err
		}
		return snapshots[0], response, err
	})
	if err != nil {
		return 0, err
	}
	return image.ID, nil
}
