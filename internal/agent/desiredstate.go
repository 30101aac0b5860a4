package agent

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
	"github.com/trueup-dev/trueup/internal/sync"
)

// desiredState is a good render, fitted to the cluster.
type desiredState struct {
	objects []object.Desired
	// render is nil until there has been one.
	render *inventory.Render
	plain  []string
	// doubt holds deletions; vacant is the fault if there is nothing to hold.
	doubt  inventory.Hold
	vacant error
}

// scopeResolver makes renditions.
type scopeResolver struct {
	key object.Key
	// namespaced takes an identity without its namespace, and the kinds that the same render defines.
	namespaced func(id object.ID, defined map[schema.GroupKind]bool) bool
}

func (a *agent) fitter() scopeResolver {
	return scopeResolver{key: a.env.Key, namespaced: a.namespaced}
}

func (f scopeResolver) newDesiredState(snapshot source.Snapshot, t target, result render.Result, drew drawn) (desiredState, error) {
	r := desiredState{objects: result.Objects, plain: result.Plain, render: &inventory.Render{
		Revision:       snapshot.Revision,
		Inputs:         f.key.Sum(result.Inputs.Bytes(), []byte(t.dir), object.Encode(t.entry.Exclude), object.Encode(t.entry.MetadataDefaults), []byte(t.entry.Namespace), drew.bytes()),
		EmptyFiles:     result.Inputs.ListEmptyFiles(),
		Kustomizations: result.Kustomizations,
	}}
	for i := range r.objects {
		r.objects[i].ComputeDigests(f.key)
	}
	switch {
	case t.unmatched:
		r.doubt = inventory.PathMissing.WithCause(t.dir)
		r.vacant = fmt.Errorf("no directory matches %s; correct the sync's path, or push one", t.dir)
	case result.Missing:
		r.doubt = inventory.PathMissing.WithCause(t.dir)
		r.vacant = fmt.Errorf("there is no directory %s at %s; correct the sync's path, or push it%s", t.dir, report.AbbreviateRevision(snapshot.Revision), nearby(snapshot.Tree, t.dir))
	case len(r.objects) == 0:
		r.doubt = inventory.RendersNothing.WithCause(t.dir)
		if result.HasNoFiles && !filetree.IsGlob(t.entry.Path) {
			r.vacant = fmt.Errorf("%s has no kustomization and no .yaml, .yml or .json file; correct the sync's path, or push manifests", t.dir)
		}
	}
	return f.rescope(r, t.entry)
}

// nearby lists the directories at the last point where a wrong path was still right.
func nearby(tree filetree.Tree, dir string) string {
	entries, err := tree.List(path.Dir(dir))
	if err != nil && path.Dir(dir) != "." {
		return nearby(tree, path.Dir(dir))
	}
	var dirs []string
	for _, entry := range entries {
		if entry.Kind == filetree.Dir && !strings.HasPrefix(entry.Name, ".") {
			dirs = append(dirs, redact.SanitizeLine(path.Join(path.Dir(dir), entry.Name)))
		}
	}
	if len(dirs) == 0 {
		return ""
	}
	return ". The repository has " + sync.JoinTruncated(dirs, 6)
}

// rescope gives each object the namespace that its kind calls for. kustomize
// cannot know which custom kinds have none.
func (f scopeResolver) rescope(r desiredState, entry *settings.Sync) (desiredState, error) {
	defined := map[schema.GroupKind]bool{}
	for _, d := range r.objects {
		if d.Definition != nil {
			defined[d.Definition.Kind] = d.Definition.Namespaced
		}
	}
	scoped := slices.Clone(r.objects)
	for i, d := range scoped {
		scoped[i].ID.Namespace = ""
		if f.namespaced(scoped[i].ID, defined) {
			scoped[i].ID.Namespace = cmp.Or(d.ID.Namespace, entry.Namespace)
		}
	}
	slices.SortStableFunc(scoped, func(a, b object.Desired) int { return object.Compare(a.ID, b.ID) })

	r.objects = scoped[:0]
	var parts [][]byte
	for _, d := range scoped {
		if last := len(r.objects) - 1; last >= 0 && r.objects[last].ID == d.ID {
			if first := r.objects[last]; first.Digest != d.Digest {
				return desiredState{}, fmt.Errorf("%s is declared differently in %s and in %s; keep one of them, or exclude the other", d.ID, first.File, d.File)
			}
			continue
		}
		r.objects, parts = append(r.objects, d), append(parts, []byte(d.ID.String()), []byte(d.Digest))
	}
	r.render = new(*r.render)
	r.render.Objects, r.render.Count = f.key.Sum(parts...), len(r.objects)
	return r, nil
}

// namespaced guesses for a kind that nothing knows yet, and the pass that learns better says so.
func (a *agent) namespaced(id object.ID, defined map[schema.GroupKind]bool) bool {
	if resource, err := a.own.Client.Mapper.Find(id.GroupKind().WithVersion("")); err == nil {
		return resource.Namespaced
	}
	if namespaced, found := defined[id.GroupKind()]; found {
		return namespaced
	}
	if definition, found := a.env.DryRun.Definition(id.GroupKind()); found {
		return definition.Namespaced
	}
	return !a.env.Ownership.Contains(id)
}
