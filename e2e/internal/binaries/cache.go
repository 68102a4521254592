package binaries

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

type cache struct {
	dir      string
	progress io.Writer
}

func openCache(progress io.Writer) (cache, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return cache{}, err
	}
	dir = filepath.Join(dir, "hanse", runtime.GOOS+"-"+runtime.GOARCH)
	return cache{dir: dir, progress: progress}, os.MkdirAll(dir, 0o750)
}

func (c cache) has(name string) bool { return exists(filepath.Join(c.dir, name)) }

// ensure returns the cache folder of that name, and has fill make its contents if there is none yet.
func (c cache) ensure(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(c.dir, name)
	if exists(dir) {
		return dir, nil
	}
	lock, err := c.lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(dir) {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o750)); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", errors.Join(err, os.RemoveAll(partial))
	}
	return dir, os.Rename(partial, dir)
}

// lock uses flock because the kernel releases it when its holder dies.
func (c cache) lock(ctx context.Context, name string) (io.Closer, error) {
	file, err := os.Create(filepath.Join(c.dir, name+".lock"))
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(err, file.Close())
		}
		if first {
			fmt.Fprintf(c.progress, "Waiting for another process that is getting %s\n", name)
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// run shows that a long command is alive, and its output only if it fails.
func (c cache) run(what string, cmd *exec.Cmd) error {
	fmt.Fprintln(c.progress, what)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.WaitDelay = time.Second
	start := time.Now()
	done := make(chan error)
	go func() { done <- cmd.Run() }()
	for {
		select {
		case <-time.After(20 * time.Second):
			fmt.Fprintf(c.progress, "  %s so far\n", time.Since(start).Round(time.Second))
		case err := <-done:
			if err != nil {
				return fmt.Errorf("%s: %w\n%s", what, err, &output)
			}
			fmt.Fprintf(c.progress, "  done in %s\n", time.Since(start).Round(time.Second))
			return nil
		}
	}
}
