package agent

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
)

// Rendered is one sync, as far as it can be known without a cluster.
type Rendered struct {
	Sync, Dir string
	Objects   []object.Desired
	Err       error

	entry *settings.Sync
}

// Input is what a command has gathered for a render or a preview.
type Input struct {
	ExternalInputs
	// Snapshots are by source.
	Snapshots map[string]source.Snapshot
	// Scratch is a directory to cache remotes in.
	Scratch string
}

func (in Input) options(config settings.Config, src settings.Source) source.Options {
	options := config.BuildSourceOptions(src, in.Secret)
	options.CacheDir = filepath.Join(in.Scratch, src.Name)
	return options
}

// Render renders the syncs of the given sources as the daemon would, and asks no
// cluster. It takes a custom kind whose CRD no sync has to be namespaced.
func Render(ctx context.Context, config settings.Config, in Input) ([]Rendered, error) {
	var targets []target
	snapshots, suppliers := in.Snapshots, map[string]*supplier{}
	for _, src := range config.Sources {
		suppliers[src.Name] = newSupplier(config, src, in.ExternalInputs, in.options(config, src))
		defer suppliers[src.Name].close()
	}
	for name, snapshot := range snapshots {
		found, err := targetsOf(snapshot.Tree, entriesOf(config, name))
		if err != nil {
			return nil, err
		}
		targets = append(targets, found...)
	}
	slices.SortFunc(targets, func(a, b target) int {
		return cmp.Or(cmp.Compare(a.dir, b.dir), cmp.Compare(a.entry.Source, b.entry.Source))
	})
	pool := render.NewPool(config.Limits.GetRenderLimits())
	defer pool.Close()
	results := make([]render.Result, len(targets))
	var group errgroup.Group
	group.SetLimit(pool.Size())
	for i, t := range targets {
		group.Go(func() error {
			results[i], _ = suppliers[t.entry.Source].render(ctx, pool, snapshots[t.entry.Source], t)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	fit, taken := offlineFitter(results), map[string]bool{}
	for _, entry := range config.Syncs {
		taken[entry.Name] = true
	}
	syncs := make([]Rendered, len(targets))
	for i, t := range targets {
		name, unique := namesFor(t.entry.Source, t.dir)
		if taken[name] {
			name = unique
		}
		syncs[i] = Rendered{Sync: cmp.Or(t.entry.Name, name), Dir: t.dir, Err: results[i].Err, entry: t.entry}
		if taken[syncs[i].Sync] = true; results[i].Err == nil {
			r, err := fit.newDesiredState(snapshots[t.entry.Source], t, results[i], drawn{})
			syncs[i].Objects, syncs[i].Err = r.objects, cmp.Or(err, r.vacant)
		}
	}
	return syncs, nil
}

func offlineFitter(results []render.Result) scopeResolver {
	defined := map[schema.GroupKind]bool{}
	for _, result := range results {
		for _, d := range result.Objects {
			if d.Definition != nil {
				defined[d.Definition.Kind] = d.Definition.Namespaced
			}
		}
	}
	return scopeResolver{namespaced: func(id object.ID, _ map[schema.GroupKind]bool) bool {
		namespaced, found := defined[id.GroupKind()]
		return namespaced || !found && !id.IsClusterScoped()
	}}
}
