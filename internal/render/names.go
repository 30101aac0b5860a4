package render

import (
	"path"
	"regexp"

	"github.com/trueup-dev/trueup/internal/filetree"
)

var nameKey = regexp.MustCompile(`\bname["']?\s*:\s*["']?([^\s"',}]+)`)

// ScanNames returns every value of a key called name in the manifests below a
// directory. It needs no valid YAML, and so tells which objects a directory
// that does not render may be about to declare.
func ScanNames(tree filetree.Tree, dir string, fileSize int64) map[string]bool {
	names := map[string]bool{}
	var visit func(dir string)
	visit = func(dir string) {
		// What cannot be read has failed the render already.
		entries, _ := tree.List(dir)
		for _, entry := range entries {
			name := path.Join(dir, entry.Name)
			if entry.Kind == filetree.Dir {
				visit(name)
			} else if entry.Kind == filetree.File && isManifest(name) {
				content, _ := tree.Read(name, fileSize)
				text, _ := decode(content)
				for _, match := range nameKey.FindAllStringSubmatch(text, -1) {
					names[match[1]] = true
				}
			}
		}
	}
	visit(dir)
	return names
}
