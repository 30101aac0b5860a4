package render

import (
	"context"
	"crypto/sha256"
	"strings"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/object"
)

// report is what a worker has made of a job.
type report struct {
	Output Output
	// Outline takes the place of the objects, if they are better built in pieces.
	Outline *partitionPlan
	Links   links
	// Programs counts the runs of helm and sops.
	Programs int
	// Outgrown is whether the build was given up, to be done again as a large one.
	Outgrown bool
	// Unreadable is whether it failed at a file, as any other build that reads that would.
	Unreadable bool
}

// programCost is about how many small objects are built in the time that helm or sops takes.
const programCost = 50

// size is the bytes of the objects, or of the outline.
func (r report) size() int {
	size := r.Outline.size()
	for _, d := range r.Output.Objects {
		size += len(d.JSON)
	}
	return size
}

// cost estimates the build's time, in small objects. A clock would not give the same pieces twice.
func (r report) cost() int {
	const bytesLikeOne = 16 << 10
	return len(r.Links.Identities) + r.size()/bytesLikeOne + programCost*r.Programs
}

// outcome is a report, and all that it rests on. It does not change once it is made.
type outcome struct {
	report
	err     error
	unlucky bool

	answers inputRecord
	// emptyFiles are the files that were read and had no content.
	emptyFiles []string
	sum        digest
	// remotes holds the version of each that was used, and keys that of the keys.
	remotes map[Remote]string
	keys    *digest
}

func (o *outcome) result() Result {
	// The objects are the caller's to keep or to drop.
	return Result{Output: o.Output, Err: o.err, Retryable: o.unlucky, Inputs: Inputs{parts: []*outcome{{answers: o.answers, emptyFiles: o.emptyFiles, sum: o.sum}}}}
}

// hasPartitionPlan reports whether the job ended in an outline. It takes nil.
func (o *outcome) hasPartitionPlan() bool { return o != nil && o.Outline != nil }

// mayExplainFailure reports whether a piece has something that might explain a failure, its own or another's.
func (o *outcome) mayExplainFailure() bool {
	return o.Links.Whole || o.Links.Configures || o.Links.Vars || o.err != nil && strings.Contains(o.err.Error(), "multiple possible referrals")
}

// isCurrent reports whether the same job would end the same way now. It takes nil.
func (o *outcome) isCurrent(ctx context.Context, tree filetree.Tree, request Request) bool {
	if o == nil || !o.answers.isUnchanged(tree) || o.keys != nil && *o.keys != versionOfKeys(request) {
		return false
	}
	for remote, version := range o.remotes {
		if fetched, _ := request.Fetch(ctx, remote); fetched.Version != version {
			return false
		}
	}
	return true
}

func versionOfKeys(request Request) digest {
	if request.Keys == nil {
		return digest{}
	}
	keys, _ := request.Keys()
	return sha256.Sum256(object.Encode(keys))
}
