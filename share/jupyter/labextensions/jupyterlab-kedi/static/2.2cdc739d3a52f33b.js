"use strict";(self.rspackChunkjupyterlab_kedi=self.rspackChunkjupyterlab_kedi||[]).push([[2],{21(e,t,r){var n=r(22),a=r.n(n),o=r(23),i=(r.n(o))()(a());i.push([e.id,`/* Half transparent, so that it suits any theme and a selection shows through it. */
.kedi-capture {
  background: rgb(242 153 46 / 20%);
}

[data-jp-theme-light="false"] .kedi-capture {
  background: rgb(242 153 46 / 11%);
  filter: brightness(1.4);
}

/* What a Kedi cell shows is mostly prose, and JupyterLab would break its lines in the middle of a word. */
.jp-Cell-inputWrapper:has([data-language="kedi"]) ~ .jp-Cell-outputWrapper .jp-RenderedText pre {
  word-break: normal;
  overflow-wrap: anywhere;
}

.kedi-usage,
.kedi-warning {
  color: var(--jp-content-font-color2);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size1);
  overflow-wrap: anywhere;
}

.kedi-usage {
  padding: 0.4em 0.5em 0.2em;
}

.kedi-warning {
  margin: 0.2em 0.5em;
  padding-left: 0.6em;
  border-left: 3px solid var(--jp-warn-color1);
}

.jp-Cell.kedi-stale > .jp-CellHeader {
  height: auto;
}

.kedi-stale-mark {
  margin: 0 0 4px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
  padding: 0.2em 0.6em;
  border-left: 3px solid var(--jp-warn-color1);
  background: rgb(242 153 46 / 14%);
  color: var(--jp-content-font-color1);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size1);
  overflow-wrap: anywhere;
}

.jp-Cell.kedi-stale .jp-OutputArea-output {
  opacity: 0.65;
}

.jp-Toolbar .jp-ToolbarButtonComponent.kedi-run-stale {
  margin-left: 8px;
  background: rgb(242 153 46 / 25%);
}
`,""]),r.d(t,{},{A:i})},23(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var r="",n=void 0!==t[5];return t[4]&&(r+="@supports (".concat(t[4],") {")),t[2]&&(r+="@media ".concat(t[2]," {")),n&&(r+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),r+=e(t),n&&(r+="}"),t[2]&&(r+="}"),t[4]&&(r+="}"),r}).join("")},t.i=function(e,r,n,a,o){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(n)for(var s=0;s<this.length;s++){var c=this[s][0];null!=c&&(i[c]=!0)}for(var l=0;l<e.length;l++){var p=[].concat(e[l]);n&&i[p[0]]||(void 0!==o&&(void 0===p[5]||(p[1]="@layer".concat(p[5].length>0?" ".concat(p[5]):""," {").concat(p[1],"}")),p[5]=o),r&&(p[2]&&(p[1]="@media ".concat(p[2]," {").concat(p[1],"}")),p[2]=r),a&&(p[4]?(p[1]="@supports (".concat(p[4],") {").concat(p[1],"}"),p[4]=a):p[4]="".concat(a)),t.push(p))}},t}},22(e){e.exports=function(e){return e[1]}},15(e){var t=[];function r(e){for(var r=-1,n=0;n<t.length;n++)if(t[n].identifier===e){r=n;break}return r}function n(e,n){for(var a={},o=[],i=0;i<e.length;i++){var s=e[i],c=n.base?s[0]+n.base:s[0],l=a[c]||0,p="".concat(c," ").concat(l);a[c]=l+1;var u=r(p),d={css:s[1],media:s[2],sourceMap:s[3],supports:s[4],layer:s[5]};if(-1!==u)t[u].references++,t[u].updater(d);else{var f=function(e,t){var r=t.domAPI(t);return r.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&r.update(e=t):r.remove()}}(d,n);n.byIndex=i,t.splice(i,0,{identifier:p,updater:f,references:1})}o.push(p)}return o}e.exports=function(e,a){var o=n(e=e||[],a=a||{});return function(e){e=e||[];for(var i=0;i<o.length;i++){var s=r(o[i]);t[s].references--}for(var c=n(e,a),l=0;l<o.length;l++){var p=r(o[l]);0===t[p].references&&(t[p].updater(),t.splice(p,1))}o=c}}},17(e){var t={};e.exports=function(e,r){var n=function(e){if(void 0===t[e]){var r=document.querySelector(e);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(e){r=null}t[e]=r}return t[e]}(e);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(r)}},19(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},18(e,t,r){e.exports=function(e){var t=r.nc;t&&e.setAttribute("nonce",t)}},16(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(r){var n,a,o;n="",r.supports&&(n+="@supports (".concat(r.supports,") {")),r.media&&(n+="@media ".concat(r.media," {")),(a=void 0!==r.layer)&&(n+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),n+=r.css,a&&(n+="}"),r.media&&(n+="}"),r.supports&&(n+="}"),(o=r.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),e.styleTagTransform(n,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},20(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}},14(e,t,r){var n=r(15),a=r.n(n),o=r(16),i=r.n(o),s=r(17),c=r.n(s),l=r(18),p=r.n(l),u=r(19),d=r.n(u),f=r(20),m=r.n(f),v=r(21),h={};h.styleTagTransform=m(),h.setAttributes=p(),h.insert=c().bind(null,"head"),h.domAPI=i(),h.insertStyleElement=d(),a()(v.A,h),v.A&&v.A.locals&&v.A.locals}}]);