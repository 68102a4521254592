// Package browser drives one page of headless Chromium, through the DevTools protocol on a pair of pipes.
package browser

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"hanse.dev/hanse/e2e/internal/fleet"
)

// Params are the arguments of a DevTools method.
type Params map[string]any

// Page is a browser with one page. It serves one goroutine.
type Page struct {
	cmd     *exec.Cmd
	to      *os.File
	from    *os.File
	answers *bufio.Reader
	calls   int
	session string
}

// Open starts the browser that CHROMIUM names, or the chromium on the PATH.
func Open(ctx context.Context, f *fleet.Fleet, url string) (*Page, error) {
	profile, dirErr := os.MkdirTemp(f.Dir, "chromium")
	commands, to, toErr := os.Pipe()
	from, answers, fromErr := os.Pipe()
	if err := errors.Join(dirErr, toErr, fromErr); err != nil {
		return nil, err
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	p := &Page{cmd: f.Command(ctx, cmp.Or(os.Getenv("CHROMIUM"), "chromium"), args...), to: to, from: from, answers: bufio.NewReader(from)}
	p.cmd.ExtraFiles = []*os.File{commands, answers}
	if err := errors.Join(p.cmd.Start(), commands.Close(), answers.Close()); err != nil {
		return nil, fmt.Errorf("%w; install Chromium, or name it in CHROMIUM", err)
	}
	var target struct{ TargetID, SessionID string }
	err := p.Call("Target.createTarget", Params{"url": url}, &target)
	if err == nil {
		err = p.Call("Target.attachToTarget", Params{"targetId": target.TargetID, "flatten": true}, &target)
	}
	p.session = target.SessionID
	return p, err
}

// Close ends the browser, which exits when its pipe closes.
func (p *Page) Close() {
	_ = p.to.Close()
	_ = p.cmd.Wait()
	_ = p.from.Close()
}

// Call runs a DevTools method, and decodes its result into result unless that is nil.
func (p *Page) Call(method string, params Params, result any) error {
	p.calls++
	request, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  Params `json:"params"`
	}{p.calls, p.session, method, params})
	if err == nil {
		_, err = p.to.Write(append(request, 0))
	}
	err = errors.Join(err, p.from.SetReadDeadline(time.Now().Add(2*time.Minute)))
	for err == nil {
		var line []byte
		var answer struct {
			ID            int
			Result, Error json.RawMessage
		}
		if line, err = p.answers.ReadBytes(0); err != nil {
			break
		}
		switch err = json.Unmarshal(line[:len(line)-1], &answer); {
		case answer.ID != p.calls: // an event
		case answer.Error != nil:
			return fmt.Errorf("%s: %s", method, answer.Error)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(answer.Result, result)
		}
	}
	return fmt.Errorf("%s: %w", method, err)
}

// Text returns the value of a JavaScript expression as text, or the exception that it throws.
func (p *Page) Text(expression string) (string, error) {
	var answer struct {
		Result struct{ Value, Description string }
	}
	err := p.Call("Runtime.evaluate", Params{"expression": "String(" + expression + ")"}, &answer)
	return cmp.Or(answer.Result.Value, answer.Result.Description), err
}

// Press presses a named key, such as Tab, Enter or Escape, or types one character.
func (p *Page) Press(key string) error {
	event := Params{"type": "keyDown", "key": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key]}
	if len(key) == 1 {
		event["text"] = key
	}
	return errors.Join(p.Call("Input.dispatchKeyEvent", event, nil), p.Call("Input.dispatchKeyEvent", Params{"type": "keyUp", "key": key}, nil))
}

// Screenshot saves the page as a PNG.
func (p *Page) Screenshot(path string) error {
	var shot struct{ Data []byte }
	if err := p.Call("Page.captureScreenshot", Params{}, &shot); err != nil {
		return err
	}
	return os.WriteFile(path, shot.Data, 0o600)
}
