package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime/debug"
	gosync "sync"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/source"
)

// getRendererID identifies this build of Trueup. A build without a Git checkout has no version, so the size of the program counts too.
var getRendererID = gosync.OnceValue(func() string {
	buildInfo, _ := debug.ReadBuildInfo()
	var size int64
	if program, err := os.Executable(); err == nil {
		if info, err := os.Stat(program); err == nil {
			size = info.Size()
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, buildInfo, size)))
})

// renderPreviousRevision is for the first poll after an upgrade. Only an object that this build renders from the
// previous revision and not from present was removed by a commit. Any other that is missing was dropped by the upgrade.
func (p *poller) renderPreviousRevision(ctx context.Context, present source.Snapshot) {
	upgrade := &plan.Upgrade{Previous: map[object.ID]object.Desired{}}
	defer p.post(func() { p.state.upgrade = upgrade })
	if p.storedRevision == "" || p.storedRevision == present.Revision {
		return
	}
	snapshot, err := p.git.FetchRevision(ctx, p.storedRevision)
	var targets []target
	if err == nil {
		targets, err = targetsOf(snapshot.Tree, p.entries)
	}
	if err != nil {
		p.Log.Warn("cannot render the revision from before the upgrade, so removals since then need approval", "source", p.settings.Name, "error", err)
		return
	}
	// The record of format 1 has no commits to detect a rewind by.
	p.post(func() { p.state.commits = snapshot.Commits })
	p.renderAll(ctx, snapshot, targets, func(a attempt) {
		for _, d := range a.good.objects {
			upgrade.Previous[d.ID] = d
		}
	})
}

// getUpgrade returns nil unless the sync's inventory is of another build's render.
func (s *syncState) getUpgrade() *plan.Upgrade {
	if !s.isUpgraded || s.source == nil {
		return nil
	}
	if s.source.upgrade == nil {
		return &plan.Upgrade{}
	}
	return s.source.upgrade
}
