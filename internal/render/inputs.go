package render

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// Inputs is all that a render read or looked for. A tree that gives the same
// answers gives the same objects. The zero value is that of no render.
type Inputs struct {
	parts []*outcome
	// top is the outline of a render in pieces, and kept are those. The next render may take them over.
	top  *outcome
	kept map[digest]*outcome
}

// inputRecord are those of a tree to one worker.
type inputRecord map[input]string

type input struct {
	path  string
	depth depth
}

// depth is how much of a path a render depends on.
type depth uint8

const (
	// entry is a file's content, or only that a directory is one.
	entry depth = iota
	// listing is the names in a directory.
	listing
	// subtree is all that lies below a directory.
	subtree
)

func describe(e filetree.Entry) string {
	if e.Kind == filetree.Dir {
		return "directory"
	}
	return e.Hash + string('0'+rune(e.Kind))
}

func describeListing(entries []filetree.Entry) string {
	sum := sha256.New()
	for _, e := range entries {
		fmt.Fprintf(sum, "%d%s\x00", e.Kind, e.Name)
	}
	return string(sum.Sum(nil))
}

func (i input) look(tree filetree.Tree) (string, error) {
	e, err := filetree.Stat(tree, i.path)
	switch {
	case err != nil || i.depth == entry || e.Kind != filetree.Dir:
		return describe(e), err
	case i.depth == listing:
		entries, err := tree.List(i.path)
		return describeListing(entries), err
	default:
		entries, err := tree.List(i.path)
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, entries))), err
	}
}

func (in inputRecord) isUnchanged(tree filetree.Tree) bool {
	for i, recorded := range in {
		if answer, err := i.look(tree); err != nil || answer != recorded {
			return false
		}
	}
	return true
}

func (in inputRecord) sum() digest {
	lines := make([]string, 0, len(in))
	for i, answer := range in {
		lines = append(lines, i.path+"\x00"+string('0'+rune(i.depth))+answer)
	}
	slices.Sort(lines)
	return sha256.Sum256([]byte(strings.Join(lines, "\x00")))
}

// IsUnchanged reports whether a tree gives every answer that was recorded.
func (in Inputs) IsUnchanged(tree filetree.Tree) bool {
	return in.parts != nil && !slices.ContainsFunc(in.parts, func(part *outcome) bool { return !part.answers.isUnchanged(tree) })
}

// WithDirectory adds to the inputs of a failed render what it might have gone on to
// read: its whole directory, and whatever earlier renders read.
func (in Inputs) WithDirectory(tree filetree.Tree, dir string, earlier Inputs) Inputs {
	more := inputRecord{{dir, subtree}: ""}
	for _, part := range earlier.parts {
		maps.Copy(more, part.answers)
	}
	for i := range more {
		// A failure leaves an answer that no tree gives, and so another try.
		more[i], _ = i.look(tree)
	}
	in.parts = append(slices.Clip(in.parts), &outcome{answers: more})
	if in.kept == nil {
		in.kept = earlier.kept
	}
	return in
}

// WithPartitions returns the inputs, and for the next render to take over, the pieces of a later one that has come to nothing.
func (in Inputs) WithPartitions(later Inputs) Inputs {
	if later.kept != nil {
		in.top, in.kept = later.top, later.kept
	}
	return in
}

// Bytes returns a canonical form, to digest.
func (in Inputs) Bytes() (all []byte) {
	for _, part := range in.parts {
		all = append(all, part.sum[:]...)
	}
	return all
}
