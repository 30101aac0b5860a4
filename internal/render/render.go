// Package render turns a directory of a file tree into objects, with
// kustomize or as plain manifests.
//
// The work is done in child processes of the same binary. That makes builds
// parallel, and contains kustomize's global state, panics and runaway inputs.
// A worker has no files: it asks its parent for each one, and the parent
// records what it asked for.
package render

import (
	"time"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// Request is what to render.
type Request struct {
	Dir string
	// Exclude are globs of plain manifests to pass over.
	Exclude   []string
	Defaults  []MetadataDefaults
	Variables Variables
	// Decrypts is whether there are Keys.
	Decrypts bool

	// These stay with the parent. Keys returns the files that hold age keys, and is nil if there are none.
	Keys  func() (map[string][]byte, error)
	Fetch Fetch
}

// MetadataDefaults are labels and annotations for the objects that do not set them.
type MetadataDefaults struct {
	Kinds       policy.Kinds      `yaml:"kinds" json:"Kinds"`
	Labels      map[string]string `yaml:"labels" json:"Labels"`
	Annotations map[string]string `yaml:"annotations" json:"Annotations"`
}

// Limits bound one render.
type Limits struct {
	FileSize int64
	Objects  int
	Time     time.Duration
	Memory   int64
}

// Output is what a directory holds.
type Output struct {
	// Objects have the namespaces that Git gives them, and no digests yet.
	Objects []object.Desired
	// Kustomizations were built with kustomize; Plain were read file by file.
	Kustomizations, Plain []string
	// Missing is whether there is no such directory; HasNoFiles, whether it has no file to render.
	Missing, HasNoFiles bool
}

// Result is how a render ended.
type Result struct {
	Output
	Err error
	// Inputs are recorded even if the render fails.
	Inputs Inputs
	// Retryable is whether the same inputs might render on another try.
	Retryable bool
}
