package render

import (
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
)

// A piece names these two files as its last steps.
const keepMarker, endMarker = ".trueup-keep", ".trueup-end"

// nextMarker is an empty file that a piece names just before each entry that has a stand-in.
const nextMarker = ".trueup-next"

// localAnnotation marks an object that kustomize would have dropped.
const localAnnotation = internalPrefix + "trueup-local"

// internalPrefix begins the annotations that kustomize keeps for itself.
const internalPrefix = "internal.config.kubernetes.io/"

// keepLocal has kustomize keep its local-config objects. They can be referred to, so their names must be noted before they go.
// Unlike any other patch, this sort adds nothing to their earlier names.
const keepLocal = `{apiVersion: builtin, kind: PatchJson6902Transformer, metadata: {name: keep},
  target: {name: .*, annotationSelector: "config.kubernetes.io/local-config, config.kubernetes.io/local-config!=false"},
  jsonOp: '[{"op": "add", "path": "/metadata/annotations/config.kubernetes.io~1local-config", "value": "false"},
    {"op": "add", "path": "/metadata/annotations/internal.config.kubernetes.io~1trueup-local", "value": "true"}]'}`

func isLocal(r *resource.Resource) bool {
	return child(child(child(r.YNode(), "metadata"), "annotations"), localAnnotation) != nil
}

// detectLocalConfig looks for the last word of the annotation only, as a JSON patch spells the slash another way.
func (f *fileSystem) detectLocalConfig(content string) {
	f.local = f.local || strings.Contains(content, path.Base(konfig.IgnoredByKustomizeAnnotation))
}

// readSyntheticFile serves the files that stand in for the repository's.
func (f *fileSystem) readSyntheticFile(absolute string) (content []byte, is bool, err error) {
	switch name := strings.TrimPrefix(absolute, mountPoint+"/"); {
	case f.build.Piece.StandIns == nil:
		return nil, false, nil
	case path.Base(name) == nextMarker:
		f.due = len(f.standIns) > 0
		return nil, true, nil
	case path.Base(name) == keepMarker:
		// What a chart gives does not pass through here.
		if f.local || f.build.stagings > 0 {
			content, f.local = []byte(keepLocal), true
		}
		return content, true, nil
	case path.Base(name) == endMarker:
		// From here on kustomize needs this list only to erase the objects' earlier names, which the links are made of.
		resource.BuildAnnotations = nil
		return nil, true, nil
	case !f.due || name != f.standIns[0].File:
		return nil, false, nil
	}
	next, stagings, links := f.standIns[0], f.build.stagings, &f.build.Links
	f.standIns, f.due = f.standIns[1:], false
	if content, err = f.serve(next.File, use{roles: next.Roles}, []byte(next.Text)); err != nil {
		// Only the file itself can say what is wrong with it.
		links.Whole = true
		return nil, true, f.fail(err)
	}
	links.listsCharts = links.listsCharts || f.build.stagings > stagings
	return content, true, nil
}
