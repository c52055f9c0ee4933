import "./kedi.css";
