package render

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/object"
)

type digest [sha256.Size]byte

// assembly is a render in pieces. It takes over those of an earlier one whose inputs are the same.
type assembly struct {
	pool    *Pool
	tree    filetree.Tree
	request Request
	// salt stands for the request.
	salt          []byte
	earlier, kept map[digest]*outcome
	// keptBytes is the size of those, which is also of the builds that a later one has replaced.
	keptBytes int64
	result    Result
}

func (p *Pool) assemble(ctx context.Context, tree filetree.Tree, request Request, top *outcome, earlier Inputs) Result {
	ctx, cancel := context.WithTimeout(ctx, p.limits.Time)
	defer cancel()
	a := &assembly{pool: p, tree: tree, request: request, earlier: earlier.kept, kept: map[digest]*outcome{}}
	a.salt = slices.Concat(object.Encode(request.Exclude), object.Encode(request.Defaults), object.Encode(request.Variables))
	a.result = Result{HasNoFiles: true, Inputs: Inputs{top: top, kept: a.kept, parts: []*outcome{top}}}
	if _, err := a.collectOutput(ctx, top.Outline, nil, outputCounter{}); err != nil {
		a.result.Output, a.result.Err = Output{}, err
	}
	return a.result
}

// collectOutput adds to the result what an outline gives. whole are the files that it is of, or nil for
// the sync's directory. rest counts what the rest of the render gives, and all counts this too.
func (a *assembly) collectOutput(ctx context.Context, o *partitionPlan, whole []filetree.Entry, rest outputCounter) (all outputCounter, err error) {
	// What one entry has deep inside must not cost the others their pieces.
	d := &division{assembly: a, rest: rest, deepens: true}
	if err = d.buildUntilStable(ctx, o); errors.Is(err, errFullBuildRequired) && d.grafts != nil {
		d = &division{assembly: a, rest: rest}
		err = d.buildUntilStable(ctx, o)
	}
	if errors.Is(err, errFullBuildRequired) {
		d = &division{assembly: a, rest: rest}
		err = d.buildUntilStable(ctx, &partitionPlan{Items: []item{{Files: whole, Part: builds}}})
	}
	r, all := &a.result, d.given
	r.Kustomizations, r.Plain = append(r.Kustomizations, d.Kustomizations...), append(r.Plain, d.Plain...)
	for _, g := range d.all() {
		if g.built == nil {
			continue
		}
		r.Inputs.parts = append(r.Inputs.parts, g.built)
		if g.built.hasPartitionPlan() && err == nil {
			// A kustomization in a plain directory is a build of its own.
			all, err = a.collectOutput(ctx, g.built.Outline, d.Items[g.items[0]].Files, all)
		}
		own := g.built.Output
		r.Objects, r.HasNoFiles = append(r.Objects, own.Objects...), r.HasNoFiles && own.HasNoFiles
		r.Kustomizations, r.Plain = append(r.Kustomizations, own.Kustomizations...), append(r.Plain, own.Plain...)
	}
	r.Inputs.parts = append(r.Inputs.parts, d.grafts...)
	return all, err
}

// outputCounter counts what pieces give.
type outputCounter struct{ objects, bytes int }

func (t *outputCounter) add(o *outcome) {
	t.objects, t.bytes = t.objects+len(o.Output.Objects), t.bytes+o.size()
}

// checkLimits holds all the pieces together to the limits of one render.
func (a *assembly) checkLimits(t outputCounter) error {
	// A build takes several times the size of what it gives.
	const overhead = 4
	switch limits := a.pool.limits; {
	case t.objects > limits.Objects:
		return newObjectLimitError(a.request.Dir, limits)
	case overhead*int64(t.bytes) > limits.Memory:
		return newMemoryLimitError(a.request.Dir, limits)
	}
	return nil
}
