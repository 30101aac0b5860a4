package render

import (
	"sync"
	"testing"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/filetree/treetest"
)

// stalling is a tree whose files come only once end is closed.
type stalling struct {
	filetree.Tree
	reached chan<- struct{}
	end     <-chan struct{}
}

func (s stalling) Read(name string, limit int64) ([]byte, error) {
	s.reached <- struct{}{}
	<-s.end
	return s.Tree.Read(name, limit)
}

func TestSmallRenderDoesNotWaitForLongOnes(t *testing.T) {
	pool, tree := newTestPool(t), treetest.New(treetest.Files{"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"})
	reached, end := make(chan struct{}), make(chan struct{})
	var long sync.WaitGroup
	defer long.Wait()
	defer close(end)
	for range pool.Size() {
		long.Go(func() { pool.Render(t.Context(), stalling{tree, reached, end}, Request{Dir: "app"}, Inputs{}) })
		<-reached
	}
	if result := pool.Render(t.Context(), tree, Request{Dir: "app"}, Inputs{}); len(result.Objects) != 1 {
		t.Errorf("it gives %d objects and %v", len(result.Objects), result.Err)
	}
}

func TestSpareWorkerGivesALargeBuildBack(t *testing.T) {
	pool := newTestPool(t)
	pool.many = fewObjects
	tree := treetest.New(treetest.Files{"app/kustomization.yaml": "secretGenerator:\n" + lines(fewObjects, "- name: s#")})
	for range pool.Size() {
		pool.slots <- struct{}{}
	}
	work := job{Request: Request{Dir: "app"}}
	if o := pool.runInSlot(t.Context(), tree, work, false); !o.Outgrown {
		t.Errorf("the spare worker gave %d objects and %v", len(o.Output.Objects), o.err)
	}
	<-pool.slots
	if o := pool.run(t.Context(), tree, work); len(o.Output.Objects) != fewObjects {
		t.Errorf("another worker gave %d objects and %v", len(o.Output.Objects), o.err)
	}
}
